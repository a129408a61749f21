// NVML comes with the driver, and its header not with every toolkit, so it is called by name.

#include "common/gpus.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>

namespace stoker {
namespace {

template <class... Arguments>
bool call(const char* name, Arguments... arguments) {
  static_assert(((std::is_pointer_v<Arguments> || std::is_same_v<Arguments, unsigned>) && ...));
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  return function != nullptr &&
         reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

template <class... Arguments>
std::string text_from(const char* name, Arguments... arguments) {
  std::array<char, 96> text{};
  call(name, arguments..., text.data(), unsigned{text.size() - 1});
  return text.data();
}

}  // namespace

std::vector<proto::Gpu> read_gpus() {
  static const bool is_present = call("nvmlInit_v2");
  unsigned count = 0;
  if (!is_present || !call("nvmlDeviceGetCount_v2", &count)) return {};
  std::vector<proto::Gpu> gpus;
  for (unsigned index = 0; index < count; ++index) {
    void* device = nullptr;
    if (!call("nvmlDeviceGetHandleByIndex_v2", index, &device)) continue;
    proto::Gpu& gpu = gpus.emplace_back();
    gpu.set_index(static_cast<int>(index));
    gpu.set_name(text_from("nvmlDeviceGetName", device));
    gpu.set_driver(text_from("nvmlSystemGetDriverVersion"));
    std::array<int, 2> level{};
    if (call("nvmlDeviceGetCudaComputeCapability", device, level.data(), &level[1])) {
      gpu.set_capability(fmt::format("{}.{}", level[0], level[1]));
    }
    struct {
      unsigned gpu;
      unsigned memory;
    } percent{};
    if (call("nvmlDeviceGetUtilizationRates", device, &percent)) gpu.set_use(percent.gpu / 100.0);
    struct {
      std::uint64_t total;
      std::uint64_t free;
      std::uint64_t used;
    } memory{};
    if (call("nvmlDeviceGetMemoryInfo", device, &memory)) {
      gpu.set_memory_bytes(static_cast<double>(memory.total));
      gpu.set_memory_used_bytes(static_cast<double>(memory.used));
    }
  }
  return gpus;
}

}  // namespace stoker
