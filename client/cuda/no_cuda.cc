#include "client/src/staging/stager.h"

namespace stoker {

std::string why_no_gpu() { return "Stoker was built without CUDA, since nvcc was not found"; }

int gpu_count() { return 0; }

int current_gpu() { throw ConfigError(why_no_gpu()); }

std::shared_ptr<Stager> make_device_stager(const Stager::Setup& /*setup*/, int /*device*/) {
  throw ConfigError(why_no_gpu());
}

std::shared_ptr<Stager> make_pinned_stager(const Stager::Setup& /*setup*/) {
  throw ConfigError(why_no_gpu());
}

}  // namespace stoker
