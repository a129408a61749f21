#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "common/location.h"

namespace stoker::dataset {

/// A network file system answers several calls in the time of one.
inline constexpr std::size_t kFileSystemThreads = 8;
/// An object store takes far longer for each call, and can take far more at once.
inline constexpr std::size_t kRemoteThreads = 64;

inline std::size_t threads_for(std::string_view location) {
  return is_url(location) ? kRemoteThreads : kFileSystemThreads;
}

/// After an exception it begins no more, and throws that of the lowest number.
void parallel_for(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& action);

}  // namespace stoker::dataset
