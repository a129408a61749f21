#pragma once

// What the daemon and the Python package must agree on about samples.

#include <array>
#include <cstdint>

namespace stoker {

/// torchvision's list. Files that cannot be decoded still count, so that sample numbers agree.
inline constexpr std::array kImageExtensions{".jpg", ".jpeg", ".png",  ".ppm", ".bmp",
                                             ".pgm", ".tif",  ".tiff", ".webp"};

/// The daemon reads these too. An ImageFolder leaves them out, as torchvision's does.
inline constexpr std::array kOtherImageExtensions{".gif", ".avif"};

/// The most samples that are tried as a stand-in for a damaged one. So many damaged in a row mean
/// that the storage has gone, and a longer search would take hours.
inline constexpr std::int64_t kMaxStandInSearch = 10'000;

/// A Python dataset is known by its length alone.
std::uint64_t python_fingerprint(std::int64_t size);

/// The most that a dataset's patterns may name.
inline constexpr std::size_t kMaxMatchedFiles = 1 << 20;

}  // namespace stoker
