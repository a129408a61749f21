#include "client/src/stager.h"

namespace stoker {

std::string gpu_obstacle() { return "Stoker was built without CUDA, since nvcc was not found"; }

int gpu_count() { return 0; }

int current_gpu() { throw ConfigError(gpu_obstacle()); }

std::shared_ptr<Stager> make_device_stager(const Stager::Setup& /*setup*/, int /*device*/) {
  throw ConfigError(gpu_obstacle());
}

std::shared_ptr<Stager> make_pinned_stager(const Stager::Setup& /*setup*/) {
  throw ConfigError(gpu_obstacle());
}

}  // namespace stoker
