#pragma once

#include <cstring>
#include <memory>
#include <new>

#include "common/ring_layout.h"
#include "stoker/batch.h"

namespace stoker {

inline std::shared_ptr<void> allocate_host(std::size_t size_bytes) {
  static constexpr std::align_val_t kAlignment{kArrayAlignment};
  return {::operator new(size_bytes, kAlignment),
          [](void* data) { ::operator delete(data, kAlignment); }};
}

inline Array make_array(const ArrayLayout& layout, std::shared_ptr<void> data) {
  return {layout.name, layout.dtype, layout.shape, layout.strides(), std::move(data)};
}

inline Array copy_array(const ArrayLayout& layout, const void* slot, std::shared_ptr<void> to) {
  std::memcpy(to.get(), static_cast<const char*>(slot) + layout.offset_bytes, layout.size_bytes());
  return make_array(layout, std::move(to));
}

}  // namespace stoker
