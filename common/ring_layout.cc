#include "common/ring_layout.h"

#include <functional>
#include <numeric>

#include "common/erase_mix.h"
#include "proto/protocol.pb.h"

namespace stoker {

std::size_t ArrayLayout::params_bytes() const {
  if (table_dtype) return std::size_t{kMaxChannels} * 256 * sizeof(float);
  return has_params ? round_up(shape[0] * sizeof(EraseMixParams), kArrayAlignment) : 0;
}

std::size_t ArrayLayout::size_bytes() const {
  return std::accumulate(shape.begin(), shape.end(), element_bytes(dtype), std::multiplies<>());
}

std::vector<std::int64_t> ArrayLayout::strides() const {
  if (channels_last) return {shape[1] * shape[2] * shape[3], 1, shape[1] * shape[3], shape[1]};
  std::vector<std::int64_t> result(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), result.rbegin(), std::int64_t{1},
                      std::multiplies<>());
  return result;
}

void pack(std::vector<ArrayLayout>& arrays) {
  std::size_t offset_bytes = 0;
  for (ArrayLayout& array : arrays) {
    array.offset_bytes = offset_bytes + array.params_bytes();
    offset_bytes = round_up(array.offset_bytes + array.size_bytes(), kArrayAlignment);
  }
}

std::size_t extent_bytes(const std::vector<ArrayLayout>& arrays) {
  return arrays.empty() ? 0 : arrays.back().offset_bytes + arrays.back().size_bytes();
}

void to_proto(const ArrayLayout& layout, proto::Array& array) {
  array.set_name(layout.name);
  array.set_dtype(static_cast<proto::DType>(layout.dtype));
  array.mutable_shape()->Assign(layout.shape.begin(), layout.shape.end());
  array.set_channels_last(layout.channels_last);
  array.set_unfinished(layout.unfinished);
  array.set_has_touches(layout.has_params);
  array.set_is_narrowed(layout.is_narrowed);
  if (layout.table_dtype) array.set_table_dtype(static_cast<proto::DType>(*layout.table_dtype));
  array.set_offset_bytes(layout.offset_bytes);
}

ArrayLayout from_proto(const proto::Array& array) {
  return {.name = array.name(),
          .dtype = static_cast<DType>(array.dtype()),
          .shape = {array.shape().begin(), array.shape().end()},
          .channels_last = array.channels_last(),
          .unfinished = array.unfinished(),
          .has_params = array.has_touches(),
          .is_narrowed = array.is_narrowed(),
          .table_dtype = array.has_table_dtype()
                             ? std::optional(static_cast<DType>(array.table_dtype()))
                             : std::nullopt,
          .offset_bytes = array.offset_bytes()};
}

}  // namespace stoker
