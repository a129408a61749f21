// The decoders but for Stoker's own of JPEG, the reading of masks, and the search for EXIF tags.

#include <vector>

#include "server/codec/decode.h"
#include "server/codec/orientation.h"
#include "stoker/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace stoker;
  using namespace stoker::codec;
  const Bytes file(data, size);
  try {
    Buffer scratch;
    Buffer whole;
    Buffer turned;
    const int orientation = orientation_of(file);
    const auto reader = open_image(file, size % 2 == 0 ? 3 : 1, scratch);
    // An image within the limit may still take all of a run's time.
    if (reader->shape().pixels() > 1 << 18) return -1;
    const ImageView image = copy_whole(*reader, whole);
    reader->check_rest();
    turn_upright(image, orientation, turned);
    decode_mask(file, scratch, whole);
  } catch (const SampleError&) {
    return 0;
  }
  return 0;
}
