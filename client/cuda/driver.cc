#include "client/cuda/driver.h"

#include <cuda.h>
#include <dlfcn.h>

#include "common/fail.h"

namespace stoker {
namespace {

void* find_in_driver(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  return driver == nullptr ? nullptr : dlsym(driver, name);
}

template <class Function>
Function* driver_function(const char* name) {
  void* function = find_in_driver(name);
  if (function == nullptr) fail<ServiceError>("the NVIDIA driver has no {}; update it", name);
  return reinterpret_cast<Function*>(function);
}

}  // namespace

void* current_context() {
  static const auto get = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  CUcontext context = nullptr;
  get(&context);
  return context;
}

void set_current_context(void* context) {
  static const auto set = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  set(static_cast<CUcontext>(context));
}

std::optional<bool> record_all_work(CUevent event) {
  // Toolkits before 12.5 do not declare it.
  static const auto record =
      reinterpret_cast<CUresult (*)(CUcontext, CUevent)>(find_in_driver("cuCtxRecordEvent"));
  if (record == nullptr) return std::nullopt;
  return record(static_cast<CUcontext>(current_context()), event) == CUDA_SUCCESS;
}

std::vector<int> active_gpus() {
  static const auto get_device = driver_function<decltype(cuDeviceGet)>("cuDeviceGet");
  static const auto get_state =
      driver_function<decltype(cuDevicePrimaryCtxGetState)>("cuDevicePrimaryCtxGetState");
  std::vector<int> gpus;
  CUdevice device = 0;
  for (int gpu = 0; get_device(&device, gpu) == CUDA_SUCCESS; ++gpu) {
    unsigned flags = 0;
    int active = 0;
    if (get_state(device, &flags, &active) == CUDA_SUCCESS && active != 0) gpus.push_back(gpu);
  }
  return gpus;
}

}  // namespace stoker
