#include <png.h>

#include <algorithm>
#include <cmath>

#include "client/cli/terminal.h"
#include "client/cli/workload.h"
#include "common/fail.h"
#include "common/order.h"
#include "common/text.h"
#include "proto/reports.pb.h"

namespace stoker {
namespace {

constexpr std::int64_t kLargestSide = 512;
constexpr std::int64_t kGap = 4;
constexpr std::uint8_t kBackground = 0x30;

/// Three bytes a pixel.
struct Picture {
  Picture(std::int64_t across, std::int64_t down)
      : width(across), height(down), pixels(3 * width * height, kBackground) {}

  std::uint8_t* at(std::int64_t x, std::int64_t y) { return &pixels[3 * (y * width + x)]; }

  std::int64_t width;
  std::int64_t height;
  std::vector<std::uint8_t> pixels;
};

/// Of an image that is too large, every so-manieth pixel.
Picture to_picture(const Array& image) {
  const std::int64_t channels = image.shape[1];
  const std::int64_t height = image.shape[2];
  const std::int64_t width = image.shape[3];
  const std::int64_t step = (std::max(width, height) - 1) / kLargestSide + 1;
  Picture picture((width - 1) / step + 1, (height - 1) / step + 1);
  for (std::int64_t y = 0; y < picture.height; ++y) {
    for (std::int64_t i = 0; i < 3 * picture.width; ++i) {
      picture.at(0, y)[i] =
          image.as<std::uint8_t>()[(i % 3 % channels * height + y * step) * width + i / 3 * step];
    }
  }
  return picture;
}

Picture contact_sheet(std::vector<Picture>& cells, int columns) {
  std::int64_t across = 0;
  std::int64_t down = 0;
  for (const Picture& cell : cells) {
    across = std::max(across, cell.width + kGap);
    down = std::max(down, cell.height + kGap);
  }
  Picture sheet(across * columns + kGap, down * ((std::ssize(cells) - 1) / columns + 1) + kGap);
  for (int i = 0; i < std::ssize(cells); ++i) {
    for (std::int64_t y = 0; y < cells[i].height; ++y) {
      std::copy_n(cells[i].at(0, y), 3 * cells[i].width,
                  sheet.at(i % columns * across + kGap, i / columns * down + kGap + y));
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
  const std::vector<std::string> paths = paths_in(description->listing());
  proto::Order shuffle;
  shuffle.set_kind(proto::Order::SHUFFLED);
  shuffle.set_seed(options.seed);
  const auto order = computed_order(shuffle, 0, description->size());

  proto::PreviewReport report;
  std::vector<Picture> cells;
  int damaged = 0;
  for (int position = 0; position < options.count; ++position) {
    const std::int64_t sample = order->sample_at(position);
    try {
      // A small dataset comes round again, with other augmentations.
      const Batch one = dataset->fetch(sample, options.seed + position / description->size());
      cells.push_back(to_picture(one[work.pipeline.views().empty() ? "image" : "view0"]));
    } catch (const SampleError& error) {
      hooks().warn(printable(error.what()));
      cells.emplace_back(1, 1);
      ++damaged;
    }
    proto::PreviewReport::Cell& cell = *report.add_cells();
    cell.set_sample(static_cast<double>(sample));
    const auto& labels = description->listing().labels();
    if (!labels.empty()) cell.set_label(static_cast<double>(labels[static_cast<int>(sample)]));
    cell.set_path(as_text(sample_name(paths, sample)));
  }
  report.set_columns(
      std::min(options.count, static_cast<int>(std::ceil(std::sqrt(2 * options.count)))));
  report.set_output(as_text(options.output));
  write_png(contact_sheet(cells, report.columns()), options.output);

  if (work_options.as_json) {
    print_json(report);
  } else {
    fmt::print("{} has {} samples, {} to a row; --json names them\n", printable(options.output),
               options.count, report.columns());
  }
  return damaged == 0 ? EXIT_SUCCESS : kFoundFault;
}

}  // namespace stoker
