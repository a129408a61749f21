#pragma once

#include <cstddef>
#include <span>

namespace stoker {

/// protobuf's repeated numbers lie side by side, though their iterators do not say so.
template <class Repeated>
auto span_of(const Repeated& values) {
  return std::span(values.data(), static_cast<std::size_t>(values.size()));
}

}  // namespace stoker
