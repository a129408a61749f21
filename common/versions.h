#pragma once

#include <cstdint>

namespace stoker {

inline constexpr std::uint32_t kProtocolVersion = 1;
inline constexpr std::uint32_t kPipelineVersion = 1;
inline constexpr std::uint32_t kPipelineFileVersion = 1;
inline constexpr std::uint32_t kStateVersion = 1;
inline constexpr std::uint32_t kStatusVersion = 1;
inline constexpr std::uint32_t kListingVersion = 1;
inline constexpr std::uint32_t kDiskCacheVersion = 1;

}  // namespace stoker
