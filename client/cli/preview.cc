#include <png.h>

#include <algorithm>
#include <cmath>

#include "client/cli/lettering.h"
#include "client/cli/terminal.h"
#include "client/cli/workload.h"
#include "common/fail.h"
#include "common/mixture.h"
#include "common/text.h"
#include "proto/reports.pb.h"

namespace stoker {
namespace {

constexpr std::int64_t kLargestSide = 512;
constexpr std::int64_t kGap = 4;
constexpr std::uint8_t kBackground = 0x30;
constexpr std::int64_t kFewestLetters = 16;
constexpr std::size_t kLegendLines = 3;

/// Three bytes a pixel.
struct Picture {
  Picture(std::int64_t across, std::int64_t down)
      : width(across), height(down), pixels(3 * width * height, kBackground) {}

  std::uint8_t* at(std::int64_t x, std::int64_t y) { return &pixels[3 * (y * width + x)]; }

  std::int64_t width;
  std::int64_t height;
  std::vector<std::uint8_t> pixels;
};

/// Takes every nth pixel, so that no side is over kLargestSide. `level_at` takes a pixel's number
/// and a channel.
template <class Level>
Picture subsampled(const Array& array, const Level& level_at) {
  const std::int64_t height = array.shape.end()[-2];
  const std::int64_t width = array.shape.back();
  const std::int64_t step = (std::max(width, height) - 1) / kLargestSide + 1;
  Picture picture((width - 1) / step + 1, (height - 1) / step + 1);
  for (std::int64_t y = 0; y < picture.height; ++y) {
    for (std::int64_t i = 0; i < 3 * picture.width; ++i) {
      picture.at(0, y)[i] = level_at((y * width + i / 3) * step, i % 3);
    }
  }
  return picture;
}

Picture image_picture(const Array& image) {
  return subsampled(image, [&](std::int64_t pixel, std::int64_t channel) {
    return image
        .as<std::uint8_t>()[channel % image.shape[1] * image.shape[2] * image.shape[3] + pixel];
  });
}

/// In VOC's colours, which deal a class's bits out to the channels, from their top.
Picture mask_picture(const Array& mask) {
  return subsampled(mask, [&](std::int64_t pixel, std::int64_t channel) {
    std::int64_t bits = mask.as<std::int64_t>()[pixel] >> channel;
    std::uint8_t level = 0;
    for (int bit = 7; bit >= 0; --bit, bits >>= 3) level |= (bits & 1) << bit;
    return level;
  });
}

Picture legend_picture(const std::string& legend, std::int64_t width) {
  const std::int64_t letters = std::max(width / kLetterWidth, kFewestLetters);
  const std::vector<std::string> lines = wrapped(legend, letters, kLegendLines);
  const auto longest = std::ranges::max_element(lines, {}, &std::string::size);
  Picture picture(std::ssize(*longest) * kLetterWidth, std::ssize(lines) * kLetterHeight);
  for (int y = 0; y < picture.height; ++y) {
    const std::string& line = lines[y / kLetterHeight];
    for (int x = 0; x < std::ssize(line) * kLetterWidth; ++x) {
      if (has_dot(line[x / kLetterWidth], x % kLetterWidth, y % kLetterHeight))
        std::fill_n(picture.at(x, y), 3, 0xff);
    }
  }
  return picture;
}

/// The label and the caption.
std::string legend_of(const Batch& sample, const proto::Listing& listing) {
  std::string legend;
  for (const Array& array : sample.arrays) {
    if (array.name != "label") continue;
    const std::size_t count = array.size_bytes() / element_bytes(array.dtype);
    if (array.dtype == DType::kFloat32) legend = label_text(listing, {array.as<float>(), count});
    if (array.dtype != DType::kInt64 || count != 1) continue;
    const std::int64_t label = *array.as<std::int64_t>();
    legend = label_text(listing, label);
    // The font would make such names look alike.
    if (std::ranges::any_of(legend, [](unsigned char byte) { return byte > '~'; }))
      legend = fmt::format("{} {}", label, legend);
  }
  for (const std::string& caption : sample.captions)
    legend += (legend.empty() ? "" : ": ") + caption;
  return legend;
}

/// One sample's pictures, from the top down.
using Cell = std::vector<Picture>;

/// Also notes in the report where each cell is.
Picture contact_sheet(std::vector<Cell>& cells, proto::PreviewReport& report) {
  const int columns = report.columns();
  std::int64_t across = kGap;
  std::int64_t down = kGap;
  for (const Cell& cell : cells) {
    std::int64_t height = 0;
    for (const Picture& picture : cell) {
      across = std::max(across, picture.width + kGap);
      height += picture.height + kGap;
    }
    down = std::max(down, height);
  }
  Picture sheet(across * columns + kGap, down * ((std::ssize(cells) - 1) / columns + 1) + kGap);
  for (int i = 0; i < std::ssize(cells); ++i) {
    const std::int64_t left = i % columns * across + kGap;
    std::int64_t top = i / columns * down + kGap;
    report.mutable_cells(i)->set_left(static_cast<int>(left));
    report.mutable_cells(i)->set_top(static_cast<int>(top));
    for (Picture& picture : cells[i]) {
      for (std::int64_t y = 0; y < picture.height; ++y)
        std::copy_n(picture.at(0, y), 3 * picture.width, sheet.at(left, top + y));
      top += picture.height + kGap;
    }
  }
  return sheet;
}

void write_png(const Picture& picture, const std::string& path) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(picture.width),
                  .height = static_cast<png_uint_32>(picture.height),
                  .format = PNG_FORMAT_RGB};
  if (png_image_write_to_file(&image, path.c_str(), 0, picture.pixels.data(), 0, nullptr) == 0) {
    fail<ConfigError>("cannot write {}: {}", path, image.message);
  }
}

}  // namespace

int preview_dataset(const WorkloadOptions& work_options, const PreviewOptions& options) {
  Workload work(work_options, "train");
  // The pixels as they are before ToTensor and Normalize.
  work.pipeline.clear_finish();
  work.pipeline.clear_mixers();
  const auto dataset = work.dataset();
  dataset->connect(work.caller, true);
  const auto description = dataset->description(true);
  const auto listed = dataset->samples();
  const std::int64_t size = dataset->epoch_size();
  proto::Order shuffle;
  shuffle.set_kind(proto::Order::SHUFFLED);
  shuffle.set_seed(options.seed);
  if (description->has_mixture()) {
    shuffle.set_kind(proto::Order::MIXED);
    *shuffle.mutable_mixture() = description->mixture();
  }
  const auto order = with_mixture(computed_order(shuffle, 0, size), shuffle, 0);

  proto::PreviewReport report;
  std::vector<Cell> cells;
  int damaged = 0;
  for (int position = 0; position < options.count; ++position) {
    const std::int64_t sample = order->sample_at(position);
    proto::PreviewReport::Cell& noted = *report.add_cells();
    Cell& cell = cells.emplace_back();
    try {
      // A small dataset comes round again, with other augmentations.
      const Batch one = dataset->fetch(sample, options.seed + position / size);
      cell.push_back(image_picture(one[work.pipeline.views().empty() ? "image" : "view0"]));
      if (one.arrays.back().name == "mask") cell.push_back(mask_picture(one.arrays.back()));
      noted.set_legend(as_text(legend_of(one, description->listing())));
    } catch (const SampleError& error) {
      hooks().warn(printable(error.what()));
      noted.set_legend("damaged");
      ++damaged;
    }
    if (!noted.legend().empty())
      cell.push_back(legend_picture(noted.legend(), cell.empty() ? 0 : cell[0].width));
    noted.set_sample(static_cast<double>(sample));
    const auto& labels = description->listing().labels();
    if (!labels.empty()) noted.set_label(static_cast<double>(labels[static_cast<int>(sample)]));
    noted.set_path(as_text(sample_name(*listed, sample)));
  }
  report.set_columns(
      std::min(options.count, static_cast<int>(std::ceil(std::sqrt(2 * options.count)))));
  report.set_output(as_text(options.output));
  write_png(contact_sheet(cells, report), options.output);

  if (work_options.as_json) {
    print_json(report);
  } else {
    fmt::print("{} has {} samples, {} to a row; --json names them\n", printable(options.output),
               options.count, report.columns());
  }
  return damaged == 0 ? EXIT_SUCCESS : kFoundFault;
}

}  // namespace stoker
