#pragma once

// The few things that CUDA's runtime cannot do without creating a context, which costs hundreds of
// megabytes on a GPU that belongs to another rank. They go to the driver, which is loaded on
// demand.

#include <optional>
#include <vector>

struct CUevent_st;

namespace stoker {

void* current_context();
void set_current_context(void* context);
/// Has the event stand for all the work that is queued in the current context, and tells whether
/// that worked. Nothing if the driver is too old for it.
std::optional<bool> record_all_work(CUevent_st* event);
/// The GPUs that this process has begun to use.
std::vector<int> active_gpus();

}  // namespace stoker
