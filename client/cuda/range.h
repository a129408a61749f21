#pragma once

#include <nvtx3/nvToolsExt.h>

namespace stoker {

/// Shows its lifetime in Nsight Systems. Without a profiler it costs a test of a pointer.
class Range {
 public:
  explicit Range(const char* name) { nvtxRangePushA(name); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() { nvtxRangePop(); }
};

}  // namespace stoker
