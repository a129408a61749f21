#include "server/dataset/arrays.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/location.h"
#include "server/dataset/column.h"
#include "server/dataset/digest.h"
#include "server/dataset/registry.h"
#include "server/image/color.h"

namespace stoker::dataset {
namespace {

constexpr std::size_t kMaxColumns = 64;

class Arrays final : public Dataset {
 public:
  Arrays(std::vector<std::unique_ptr<Column>> columns, bool has_images, bool pins_files)
      : columns_(std::move(columns)) {
    if (columns_.empty() || columns_.size() > kMaxColumns) {
      fail<ConfigError>("there are {} arrays, not from 1 to {}", columns_.size(), kMaxColumns);
    }
    schema_.pins_files = pins_files;
    schema_.record_ranges = pins_files ? static_cast<int>(columns_.size()) : 0;
    if (has_images) read_first_as_images();
    for (const auto& column : columns_) {
      if (column->rows() != size()) {
        fail<ConfigError>("{} has {} rows, but {} has {}", column->name(), column->rows(), name(),
                          size());
      }
      schema_.is_remote = schema_.is_remote || (pins_files && is_url(column->name()));
      fingerprint_ = digest_of(fingerprint_ ^ column->digest(), column->row().shape) | 1;
      if (has_images && column == columns_.front()) continue;
      Field& field = schema_.fields.emplace_back(column->row());
      const bool is_label = has_images && columns_.size() == 2;
      field.name = is_label ? "label" : fmt::format("array{}", &column - columns_.data());
      fields_bytes_ += field.size_bytes();
    }
  }

  std::int64_t size() const override { return columns_[0]->rows(); }
  std::uint64_t fingerprint() const override { return fingerprint_; }
  std::string name() const override { return columns_[0]->name(); }
  std::string path(std::int64_t sample) const override {
    return fmt::format("row {} of {}", sample, name());
  }

  storage::Source record_range(std::int64_t sample, int range) const override {
    return range < std::ssize(columns_) ? columns_[range]->range_of(sample) : storage::Source();
  }

  Record read_record(std::int64_t sample, LoadedRanges loaded) const override {
    Record record{.fields = std::string(fields_bytes_, '\0')};
    auto* out = reinterpret_cast<std::uint8_t*>(record.fields.data());
    for (const auto& column : std::span(columns_).last(schema_.fields.size())) {
      column->read(sample, loaded_range(loaded, &column - columns_.data()), out);
      out += column->row().size_bytes();
    }
    if (schema_.images == Schema::Images::kRaw)
      read_pixels(sample, loaded_range(loaded, 0), record);
    return record;
  }

  bool is_current() const override { return std::ranges::all_of(columns_, &Column::is_current); }

 private:
  void read_first_as_images() {
    const Field& row = columns_[0]->row();
    std::vector<std::int64_t> sides = row.shape;
    const auto is_depth = [](std::int64_t extent) { return extent == 1 || extent == 3; };
    if (sides.size() == 2) sides.push_back(1);
    is_planar_ = sides.size() == 3 && !is_depth(sides[2]);
    if (is_planar_) std::ranges::rotate(sides, sides.begin() + 1);
    if (row.dtype != DType::kUint8 || sides.size() != 3 || !is_depth(sides[2]) ||
        sides[0] * sides[1] > kMaxPixels) {
      fail<ConfigError>(
          "a transform needs uint8 images of 1 or 3 channels, but the rows of {} are {} of shape "
          "({})",
          name(), dtype_name(row.dtype), fmt::join(row.shape, ", "));
    }
    schema_.images = Schema::Images::kRaw;
    schema_.raw_shape = {static_cast<int>(sides[1]), static_cast<int>(sides[0]),
                         static_cast<int>(sides[2])};
  }

  void read_pixels(std::int64_t sample, const std::uint8_t* loaded, Record& record) const {
    const Shape& shape = schema_.raw_shape;
    const auto keeper = std::make_shared<Buffer>();
    const PackedImage image = PackedImage::in(*keeper, shape);
    record.keeper = keeper;
    record.raw_image = image.view();
    if (shape.channels == 1 || is_planar_) {
      record.raw_image.plane_bytes = shape.pixels();
      return columns_[0]->read(sample, loaded, image.data);
    }
    thread_local Buffer stored;
    columns_[0]->read(sample, loaded, stored.resize(3 * shape.pixels()));
    split_channels({stored.data(), std::ptrdiff_t{3} * shape.width, 3}, image);
  }

  std::vector<std::unique_ptr<Column>> columns_;
  bool is_planar_ = false;
  std::size_t fields_bytes_ = 0;
  std::uint64_t fingerprint_ = 0;
};

std::shared_ptr<Dataset> open_arrays(const proto::Dataset& spec, const Opening& /*how*/) {
  std::vector<std::unique_ptr<Column>> columns;
  for (const std::string& path : spec.arrays().files()) columns.push_back(open_npy_column(path));
  return std::make_shared<Arrays>(std::move(columns), spec.arrays().has_images(), true);
}

const Registration kArrays(proto::Dataset::kArrays, open_arrays);

}  // namespace

std::shared_ptr<Dataset> hold_tensors(const std::string& name, proto::Content::Tensors tensors) {
  std::vector<std::unique_ptr<Column>> columns;
  for (auto& tensor : *tensors.mutable_tensors()) {
    columns.push_back(hold_column(name, std::move(tensor)));
  }
  return std::make_shared<Arrays>(std::move(columns), tensors.has_images(), false);
}

}  // namespace stoker::dataset
