#pragma once

#include <memory>
#include <span>

#include "common/fail.h"
#include "proto/dataset.pb.h"
#include "server/dataset/dataset.h"

namespace stoker::dataset {

/// An array whose first axis counts samples. Immutable.
class Column {
 public:
  virtual ~Column() = default;

  const std::string& name() const { return name_; }
  std::int64_t rows() const { return rows_; }
  const Field& row() const { return row_; }
  /// In C's order and the machine's byte order. `loaded` is its range, or null. Throws SampleError.
  virtual void read(std::int64_t row, const std::uint8_t* loaded, std::uint8_t* out) const = 0;
  /// As Dataset::record_range().
  virtual storage::Source range_of(std::int64_t /*row*/) const { return {}; }
  virtual std::uint64_t digest() const = 0;
  virtual bool is_current() const { return false; }

 protected:
  /// Throws ConfigError for an array that is empty, or whose rows are huge.
  Column(std::string name, DType dtype, std::span<const std::int64_t> shape);

 private:
  std::string name_;
  std::int64_t rows_;
  Field row_;
};

/// Both throw ConfigError.
std::unique_ptr<Column> open_npy_column(const std::string& path);
std::unique_ptr<Column> hold_column(const std::string& name, proto::Content::Tensor tensor);

}  // namespace stoker::dataset
