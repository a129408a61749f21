#include "server/dataset/column.h"

#include <algorithm>

#include "common/span_of.h"
#include "server/dataset/digest.h"
#include "server/dataset/npy.h"
#include "server/dataset/opening.h"
#include "server/storage/call_timer.h"

namespace stoker::dataset {
namespace {

class HeldColumn final : public Column {
 public:
  HeldColumn(const std::string& name, proto::Content::Tensor tensor)
      : Column(name, static_cast<DType>(tensor.dtype()), span_of(tensor.shape())),
        data_(std::move(*tensor.mutable_data())),
        row_bytes_(row().size_bytes()) {
    if (std::cmp_not_equal(data_.size() / row_bytes_, rows())) {
      fail<ConfigError>("the data of {} does not fit its shape", name);
    }
  }

  void read(std::int64_t row, const std::uint8_t* /*loaded*/, std::uint8_t* out) const override {
    std::memcpy(out, &data_[row * row_bytes_], row_bytes_);
  }
  std::uint64_t digest() const override { return digest_of(0, data_); }

 private:
  std::string data_;
  std::size_t row_bytes_;
};

class NpyColumn final : public Column {
 public:
  NpyColumn(std::shared_ptr<const storage::LargeFile> file, StoredArray array)
      : Column(file->path(), array.dtype, array.shape),
        file_(std::move(file)),
        array_(std::move(array)),
        row_bytes_(row().size_bytes()),
        digest_(digest_of_ends(*file_)) {
    if (array_.is_fortran_order && array_.shape.size() > 1) mapping_ = file_->map();
  }

  storage::Source range_of(std::int64_t row) const override {
    if (mapping_) return {};
    return storage::Source::slice_of(file_, {offset_of(row), row_bytes_});
  }

  void read(std::int64_t row, const std::uint8_t* loaded, std::uint8_t* out) const override {
    try {
      if (loaded != nullptr) {
        std::copy_n(loaded, row_bytes_, out);
      } else if (mapping_) {
        const storage::CallTimer timer(file_->path());
        file_->check_unchanged();
        const std::size_t step_bytes = element_bytes(array_.dtype);
        gather(mapping_.get() + array_.offset_bytes + row * step_bytes, 1, rows() * step_bytes,
               out);
        file_->check_unchanged();
      } else {
        file_->read(offset_of(row), row_bytes_, out);
      }
    } catch (const SampleError& error) {
      fail<SampleError>("{}: {}", name(), error.what());
    }
    array_.fix_byte_order(out, row_bytes_);
  }
  std::uint64_t digest() const override { return digest_; }
  bool is_current() const override { return file_->is_current(); }

 private:
  std::int64_t offset_of(std::int64_t row) const {
    return array_.offset_bytes + row * static_cast<std::int64_t>(row_bytes_);
  }

  /// In Fortran's order, a row's elements are strewn over the whole file. Returns the output's end.
  std::uint8_t* gather(const std::uint8_t* in, std::size_t axis, std::size_t stride_bytes,
                       std::uint8_t* out) const {
    if (axis == array_.shape.size()) return std::copy_n(in, element_bytes(array_.dtype), out);
    for (std::int64_t i = 0; i < array_.shape[axis]; ++i) {
      out = gather(in + i * stride_bytes, axis + 1, stride_bytes * array_.shape[axis], out);
    }
    return out;
  }

  std::shared_ptr<const storage::LargeFile> file_;
  StoredArray array_;
  std::size_t row_bytes_;
  std::uint64_t digest_;
  std::shared_ptr<const std::uint8_t> mapping_;
};

}  // namespace

Column::Column(std::string name, DType dtype, std::span<const std::int64_t> shape)
    : name_(std::move(name)), rows_(shape.empty() ? 0 : shape[0]), row_{.dtype = dtype} {
  constexpr std::size_t kMaxAxes = 32;
  if (shape.empty() || std::ranges::min(shape) < 1) fail<ConfigError>("{} is empty", name_);
  row_.shape.assign(shape.begin() + 1, shape.end());
  auto row_bytes = static_cast<double>(element_bytes(dtype));
  for (const std::int64_t extent : row_.shape) row_bytes *= static_cast<double>(extent);
  if (shape.size() > kMaxAxes || row_bytes > storage::kMaxFileBytes) {
    fail<ConfigError>("{} is over the limit of {} axes, or of {} bytes for a row", name_, kMaxAxes,
                      storage::kMaxFileBytes);
  }
}

std::unique_ptr<Column> open_npy_column(const std::string& path) {
  return opening(path, [&] {
    auto file = std::make_shared<storage::LargeFile>(path);
    file->require_ranges();
    StoredArray array = read_npy_header(*file);
    return std::make_unique<NpyColumn>(std::move(file), std::move(array));
  });
}

std::unique_ptr<Column> hold_column(const std::string& name, proto::Content::Tensor tensor) {
  if (!proto::DType_IsValid(tensor.dtype())) fail<ConfigError>("{} has an unknown dtype", name);
  return std::make_unique<HeldColumn>(name, std::move(tensor));
}

}  // namespace stoker::dataset
