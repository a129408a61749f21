#include "client/nccl/batch_outline.h"

namespace stoker::nccl {

std::vector<std::int64_t> outline_of(const std::optional<Batch>& batch) {
  std::vector<std::int64_t> outline;
  if (!batch) return outline;
  const auto write = [&](const auto& values) {
    outline.push_back(std::ssize(values));
    outline.insert(outline.end(), values.begin(), values.end());
  };
  write(batch->indices);
  write(batch->valid);
  outline.push_back(std::ssize(batch->captions));
  for (const std::string& caption : batch->captions) write(caption);
  for (const Array& array : batch->arrays) {
    outline.push_back(static_cast<std::int64_t>(array.dtype));
    write(array.name);
    write(array.shape);
    write(array.strides);
  }
  return outline;
}

std::optional<Batch> from_outline(const std::vector<std::int64_t>& outline) {
  if (outline.empty()) return std::nullopt;
  std::size_t at = 0;
  const auto read = [&]<class Values>(Values& values) {
    for (std::int64_t count = outline.at(at++); count > 0; --count) {
      values.push_back(static_cast<Values::value_type>(outline.at(at++)));
    }
  };
  Batch batch;
  read(batch.indices);
  read(batch.valid);
  batch.captions.resize(outline.at(at++));
  for (std::string& caption : batch.captions) read(caption);
  while (at < outline.size()) {
    Array& array = batch.arrays.emplace_back(Array{.dtype = static_cast<DType>(outline[at++])});
    read(array.name);
    read(array.shape);
    read(array.strides);
  }
  return batch;
}

}  // namespace stoker::nccl
