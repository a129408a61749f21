#pragma once

#include <cstddef>
#include <cstdint>

namespace stoker::codec {

/// In the order of their numbers in a file.
enum class PngFilter : std::uint8_t { kNone, kSub, kUp, kAverage, kPaeth };

/// Undoes a row's filter, for pixels of up to four bytes. All three rows are overrun by up to a
/// vector.
void unfilter_row(PngFilter filter, const std::uint8_t* in, const std::uint8_t* above,
                  int pixel_bytes, std::ptrdiff_t size_bytes, std::uint8_t* out);

}  // namespace stoker::codec
