#pragma once

// The finishing kernel for batches that are erased or mixed, with a thread for each element of the
// result. It is a plain function, so that tests run the same indexing on the host. This stays
// C++17.

#include "client/cuda/finish_kernel.h"

namespace stoker::erase_mix_kernel {

/// `at` counts within the image, in the result's order.
template <class Bits>
STOKER_HOST_DEVICE void store_element(const FinishJob& job, int image, int at) {
  const bool is_last = job.finishing.channels_last;
  const int channel = is_last ? at % job.channels : at / job.pixels;
  const int pixel = is_last ? at / job.channels : at % job.pixels;
  const std::int64_t elements = std::int64_t{job.channels} * job.pixels;
  const std::uint8_t* level = job.in + channel * job.pixels + pixel;
  const EraseMixParams& own = job.params[image];
  reinterpret_cast<Bits*>(job.out)[image * elements + at] =
      erased_mixed_bits(job.finishing, own, job.params[own.partner_row].erasure,
                        {channel, pixel % job.width, pixel / job.width}, level[image * elements],
                        level[own.partner_row * elements]);
}

}  // namespace stoker::erase_mix_kernel
