// The driver's libnvidia-ml.so.1 for two GPUs. The second, like one under MIG, does not tell its
// use.

#include <array>
#include <cstdint>
#include <cstdio>

namespace {

constexpr int kSuccess = 0;
constexpr int kNotSupported = 3;

std::array<unsigned, 2> devices{0, 1};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvmlInit_v2() { return kSuccess; }

int nvmlSystemGetDriverVersion(char* text, unsigned size) {
  std::snprintf(text, size, "580.1");
  return kSuccess;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = devices.size();
  return kSuccess;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, unsigned** device) {
  *device = &devices.at(index);
  return kSuccess;
}

int nvmlDeviceGetName(const unsigned* device, char* text, unsigned size) {
  std::snprintf(text, size, "Double %u", *device);
  return kSuccess;
}

int nvmlDeviceGetCudaComputeCapability(const unsigned* /*device*/, int* major, int* minor) {
  *major = 8;
  *minor = 6;
  return kSuccess;
}

int nvmlDeviceGetUtilizationRates(const unsigned* device, std::array<unsigned, 2>* gpu_and_memory) {
  *gpu_and_memory = {42, 7};
  return *device == 0 ? kSuccess : kNotSupported;
}

int nvmlDeviceGetMemoryInfo(const unsigned* /*device*/,
                            std::array<std::uint64_t, 3>* total_free_used) {
  *total_free_used = {24'000'000'000, 19'000'000'000, 5'000'000'000};
  return kSuccess;
}
}
#pragma GCC visibility pop
