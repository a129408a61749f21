#pragma once

#include <xxhash.h>

#include <cstdint>
#include <iterator>

namespace stoker::dataset {

/// XXH3, chained over contiguous ranges. Resume states and saved listings keep the results, so
/// what goes into one must never change.
template <class... Ranges>
std::uint64_t digest_of(std::uint64_t seed, const Ranges&... ranges) {
  ((seed = XXH3_64bits_withSeed(std::data(ranges), std::size(ranges) * sizeof *std::data(ranges),
                                seed)),
   ...);
  return seed;
}

}  // namespace stoker::dataset
