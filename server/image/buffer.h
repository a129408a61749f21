#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace stoker::inline image {

/// Vector kernels may read and write this far past the end of a buffer's contents.
inline constexpr std::size_t kSlackBytes = 256;

/// Reusable, uninitialised, aligned memory with slack behind it.
class Buffer {
 public:
  /// Contents do not survive. One huge image does not keep the buffer huge. Throws OutOfMemory.
  std::uint8_t* resize(std::size_t size_bytes) {
    const bool wasteful = capacity_bytes_ > kKeptBytes && size_bytes < capacity_bytes_ / 4;
    if (!data_ || size_bytes > capacity_bytes_ || wasteful) allocate(size_bytes);
    return data_.get();
  }
  std::uint8_t* data() const { return data_.get(); }

  /// Frees it if memory was scarce when it was allocated, since other threads may wait for that.
  void trim() {
    if (scarce_memory_) *this = Buffer();
  }

 private:
  void allocate(std::size_t size_bytes);

  static constexpr std::align_val_t kAlignment{64};
  static constexpr std::size_t kKeptBytes = std::size_t{8} << 20;
  struct Free {
    void operator()(std::uint8_t* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<std::uint8_t, Free> data_;
  std::size_t capacity_bytes_ = 0;
  std::shared_ptr<void> scarce_memory_;
};

}  // namespace stoker::inline image
