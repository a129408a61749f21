#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace stoker::dataset {

/// Numbers the samples of several classes, files or datasets end to end.
class ConcatIndex {
 public:
  struct Place {
    int run;
    std::int64_t index;
  };

  void add(std::int64_t samples) { starts_.push_back(size() + samples); }
  std::int64_t size() const { return starts_.back(); }
  Place place_of(std::int64_t sample) const {
    const auto start = std::ranges::upper_bound(starts_, sample) - 1;
    return {static_cast<int>(start - starts_.begin()), sample - *start};
  }

 private:
  std::vector<std::int64_t> starts_{0};
};

}  // namespace stoker::dataset
