#pragma once

// The finishing kernel, as the phases that each thread runs between barriers. They are plain
// functions, so that tests run the very same indexing on the host. This stays C++17.
//
// A block takes a tile, which is a run of one image's pixels. It loads each channel's levels into
// shared memory, and writes their table entries out in the result's order. Both move 16 bytes per
// thread, aligned, with neighbouring threads on neighbouring addresses, whatever the image's size.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "common/erase_mix.h"

namespace stoker {

/// `in` is uint8 NCHW, aligned to 16 bytes and readable up to the next multiple of 16.
struct FinishJob {
  Finishing finishing;
  const std::uint8_t* in;
  std::uint8_t* out;
  int images;
  int channels;
  int pixels;
  /// One for each image, if any is erased or mixed. Only those need the width.
  const EraseMixParams* params = nullptr;
  int width = 1;
  /// If set, it stands for the finishing's arithmetic: 256 elements for each channel.
  const void* table = nullptr;
};

cudaError_t launch_finish(const FinishJob& job, cudaStream_t stream);
/// For masks.
cudaError_t launch_widen(const std::uint8_t* in, std::int64_t* out, std::size_t count,
                         cudaStream_t stream);

namespace finish_kernel {

inline constexpr int kThreads = 256;
inline constexpr int kVectorBytes = 16;
/// Leaves room for a run that starts anywhere within a vector.
inline constexpr int kTilePixels = (kThreads - 1) * kVectorBytes;

template <class Element>
struct alignas(kVectorBytes) Vector {
  static constexpr int kLanes = kVectorBytes / sizeof(Element);
  Element lanes[kLanes];
};

template <class Element>
struct Shared {
  Vector<std::uint8_t> levels[kMaxChannels][kThreads];
  Element table[kMaxChannels][256];
};

struct Tile {
  std::int64_t image;
  int first_pixel;
  int pixels;
};

STOKER_HOST_DEVICE inline int tiles_per_image(const FinishJob& job) {
  return (job.pixels + kTilePixels - 1) / kTilePixels;
}

STOKER_HOST_DEVICE inline unsigned tile_count(const FinishJob& job) {
  return static_cast<unsigned>(job.images) * tiles_per_image(job);
}

STOKER_HOST_DEVICE inline Tile tile_at(const FinishJob& job, unsigned index) {
  const int first = static_cast<int>(index % tiles_per_image(job)) * kTilePixels;
  const int rest = job.pixels - first;
  return {index / tiles_per_image(job), first, rest < kTilePixels ? rest : kTilePixels};
}

/// Where one channel of the tile starts in NCHW, in elements.
STOKER_HOST_DEVICE inline std::int64_t run_start(const FinishJob& job, const Tile& tile,
                                                 int channel) {
  return (tile.image * job.channels + channel) * job.pixels + tile.first_pixel;
}

template <class Element>
STOKER_HOST_DEVICE void fill_table(const FinishJob& job, Shared<Element>& shared, int thread) {
  static_assert(kThreads == 256);
  for (int channel = 0; channel < kMaxChannels; ++channel) {
    if (job.table == nullptr) {
      shared.table[channel][thread] = finished_bits(job.finishing, channel, thread);
    } else if (channel < job.channels) {
      shared.table[channel][thread] =
          static_cast<const Element*>(job.table)[channel * 256 + thread];
    }
  }
}

template <class Element>
STOKER_HOST_DEVICE void load_tile(const FinishJob& job, const Tile& tile, Shared<Element>& shared,
                                  int thread) {
  // A constant bound lets the compiler have all the loads in flight at once.
  for (int channel = 0; channel < kMaxChannels; ++channel) {
    const std::int64_t start = run_start(job, tile, channel);
    const std::int64_t vector = start / kVectorBytes + thread;
    if (channel < job.channels && vector * kVectorBytes < start + tile.pixels) {
      shared.levels[channel][thread] =
          reinterpret_cast<const Vector<std::uint8_t>*>(job.in)[vector];
    }
  }
}

/// One channel of a loaded tile.
template <class Element>
struct Channel {
  const std::uint8_t* levels;
  const Element* table;

  STOKER_HOST_DEVICE Element at(int pixel) const { return table[levels[pixel]]; }
};

template <class Element>
STOKER_HOST_DEVICE Channel<Element> channel_of(const FinishJob& job, const Tile& tile,
                                               const Shared<Element>& shared, int channel) {
  return {reinterpret_cast<const std::uint8_t*>(shared.levels[channel]) +
              (run_start(job, tile, channel) & (kVectorBytes - 1)),
          shared.table[channel]};
}

template <class Element>
STOKER_HOST_DEVICE void store_whole(const Vector<Element>& vector, Element* out) {
#ifdef __CUDA_ARCH__
  // The compiler splits a plain assignment into a store for each lane.
  uint4 words;
  memcpy(&words, &vector, sizeof words);
  __stwb(reinterpret_cast<uint4*>(out), words);
#else
  memcpy(out, &vector, sizeof vector);
#endif
}

/// Writes `count` elements that interleave kPeriod channels, the first of them `first_channel`.
template <int kPeriod, class Element>
STOKER_HOST_DEVICE void store_run(const FinishJob& job, const Tile& tile,
                                  const Shared<Element>& shared, int first_channel,
                                  std::int64_t start, int thread) {
  constexpr int kLanes = Vector<Element>::kLanes;
  Element* out = reinterpret_cast<Element*>(job.out) + start;
  const int count = tile.pixels * kPeriod;
  const int to_alignment = static_cast<int>(-start & (kLanes - 1));
  const int head = to_alignment < count ? to_alignment : count;
  const int tail = count - (count - head) % kLanes;

  // Stepping by this keeps each lane on its channel, at the price of one idle thread in 256.
  constexpr int kWorkers = kThreads / kPeriod * kPeriod;
  const int first = head + thread * kLanes;
  Channel<Element> lanes[kPeriod];
  for (int lane = 0; lane < kPeriod; ++lane) {
    lanes[lane] = channel_of(job, tile, shared, first_channel + (first + lane) % kPeriod);
    lanes[lane].levels += (first + lane) / kPeriod;
  }
  for (int at = first, pixel = 0; at < tail && thread < kWorkers;
       at += kWorkers * kLanes, pixel += kWorkers * kLanes / kPeriod) {
    Vector<Element> vector;
    for (int lane = 0; lane < kLanes; ++lane) {
      vector.lanes[lane] = lanes[lane % kPeriod].at(pixel + lane / kPeriod);
    }
    store_whole(vector, out + at);
  }

  const int edge = thread < head ? thread : tail + thread - head;
  if (edge < count) {
    out[edge] = channel_of(job, tile, shared, first_channel + edge % kPeriod).at(edge / kPeriod);
  }
}

template <class Element>
STOKER_HOST_DEVICE void store_tile(const FinishJob& job, const Tile& tile,
                                   const Shared<Element>& shared, int thread) {
  if (job.finishing.channels_last && job.channels == 3) {
    store_run<3>(job, tile, shared, 0, (tile.image * job.pixels + tile.first_pixel) * 3, thread);
    return;
  }
  for (int channel = 0; channel < job.channels; ++channel) {
    store_run<1>(job, tile, shared, channel, run_start(job, tile, channel), thread);
  }
}

}  // namespace finish_kernel
}  // namespace stoker
