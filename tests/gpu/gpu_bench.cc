// The finishing kernel's bandwidth, beside that of a plain copy on the same GPU.

#include <fmt/format.h>

#include "client/cuda/finish_kernel.h"
#include "client/cuda/runtime.h"

namespace stoker {
namespace {

template <class Launch>
double seconds_each(const Launch& launch) {
  constexpr int kRepeats = 50;
  check_cuda(launch(), "warm up");
  const Event began(0, nullptr, true);
  for (int i = 0; i < kRepeats; ++i) check_cuda(launch(), "launch");
  const Event ended(0, nullptr, true);
  check_cuda(cudaDeviceSynchronize(), "finish");
  return ended.seconds_since(began) / kRepeats;
}

void measure(int images, int side) {
  const std::size_t levels = std::size_t{3} * images * side * side;
  const auto in = allocate_on_gpu(0, 4 * levels);
  const auto out = allocate_on_gpu(0, 4 * levels);
  const auto count = static_cast<double>(levels);
  const double plain =
      8 * count / seconds_each([&] {
        return cudaMemcpyAsync(out.get(), in.get(), 4 * levels, cudaMemcpyDeviceToDevice, nullptr);
      });
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    for (const bool channels_last : {false, true}) {
      const FinishJob job{{dtype, channels_last, true},
                          static_cast<std::uint8_t*>(in.get()),
                          static_cast<std::uint8_t*>(out.get()),
                          images,
                          3,
                          side * side};
      const double rate = count * static_cast<double>(1 + element_bytes(dtype)) /
                          seconds_each([&] { return launch_finish(job, nullptr); });
      fmt::print("kernel, [{}, 3, {}, {}] float{}{}: {:.0f} GB/s, {:.0f}% of a copy's (aim: 70%)\n",
                 images, side, side, 8 * element_bytes(dtype),
                 channels_last ? " channels-last" : "", rate / 1e9, 100 * rate / plain);
    }
  }
}

}  // namespace
}  // namespace stoker

int main() try {
  if (const std::string reason = stoker::why_no_gpu(); !reason.empty()) {
    fmt::print("SKIPPED the kernel's measurement: {}\n", reason);
    return 0;
  }
  stoker::measure(512, 224);
  stoker::measure(16, 473);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
