#pragma once

#include <algorithm>
#include <vector>

#include "server/cache/source_cache.h"
#include "server/dataset/dataset.h"

namespace stoker::stream {

/// All that one row needs from storage.
struct RowInputs {
  /// One for each input of its program that is a file.
  std::vector<cache::Loaded> files;
  dataset::Record record;
  system::Origin record_origin = system::Origin::kMemory;

  /// The memory that this takes outside the cache.
  std::size_t size_bytes() const {
    std::size_t total = record.size_bytes();
    for (const cache::Loaded& file : files) total += file.size_bytes;
    return total;
  }

  void let_go_of_cache() { std::ranges::for_each(files, &cache::Loaded::let_go_of_cache); }
  bool hold_again() { return std::ranges::all_of(files, &cache::Loaded::hold_again); }
};

}  // namespace stoker::stream
