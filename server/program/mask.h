#pragma once

// A mask on its way through a program is an image of one channel, if its classes and its fill fit a
// byte. Otherwise its four channels are the bytes of an int32, lowest first.

#include <cstdint>
#include <optional>
#include <set>

#include "proto/dataset.pb.h"
#include "server/image/image.h"

namespace stoker::program {

struct MaskRequest {
  const proto::MaskValues& values;
  std::int32_t fill;
  /// Of its image, as decoded. A mask must have that size.
  Shape image;
  /// Set if images are turned upright, to the tag that this one is turned by. The mask follows,
  /// unless it has a tag of its own or fits only the upright image.
  std::optional<int> image_orientation;
};

/// The classes of a mask's file. They hold until this thread reads another. Throws SampleError with
/// the cause but no path.
ImageView read_mask(Bytes file, const MaskRequest& request);

/// Whether it has 255, and no other class but 0.
bool is_black_and_white(const ImageView& mask);

/// The classes that occur in a packed mask. Of more than 1,024, the first to occur.
std::set<std::int32_t> classes_in(const ImageView& mask);

/// For a packed mask.
void widen_classes(const ImageView& mask, std::int64_t* out);

}  // namespace stoker::program
