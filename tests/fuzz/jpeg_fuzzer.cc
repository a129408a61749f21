// Whatever Stoker's own decoder accepts, libjpeg-turbo must accept, with the same pixels. An
// input's last bytes also choose the window and make up a wrong index.

#include <cstdlib>
#include <cstring>

#include "server/codec/jpeg/reader.h"
#include "tests/server/codec/jpeg_oracle.h"

namespace stoker::codec {
namespace {

constexpr std::size_t kChoiceBytes = 5;
constexpr std::size_t kWrongMarks = 4;
constexpr std::int64_t kMostPixels = 1 << 20;

Span part_of(int size, int from, int share) {
  const int begin = from * size / 256;
  return {begin, 1 + share * (size - begin) / 256};
}

template <class Action>
void unless_unusual(const Action& action) {
  try {
    // A new reader has buffers of just the size needed, for the sanitizer to guard.
    action(*std::make_unique<jpeg::Reader>());
  } catch (const jpeg::Unusual&) {
    return;
  }
}

void check(Bytes file) {
  const Bytes choices = file.last(kChoiceBytes);
  const int channels = choices[4] % 4 == 0 ? 1 : 3;
  const auto window_in = [&](const Shape& shape) -> Box {
    jpeg::require(shape.pixels() <= kMostPixels);
    return {part_of(shape.width, choices[0], choices[1]),
            part_of(shape.height, choices[2], choices[3])};
  };

  unless_unusual([&](jpeg::Reader& reader) {
    reader.open(file, channels);
    const Box window = window_in(reader.shape());
    const auto expected = levels_by_libjpeg(file, channels, window);
    const std::vector<jpeg::Mark> thin = thin_out(reader.index(), file.size());
    if (read_levels(reader, window) != expected) std::abort();
    reader.open(file, channels, thin);
    if (read_levels(reader, window) != expected) std::abort();
    jpeg::Packer packer;
    reader.pack(packer);
    reader.open_packed(packer.finish(1), channels);
    if (read_levels(reader, window) != expected) std::abort();
  });
  unless_unusual([&](jpeg::Reader& reader) {
    std::vector<jpeg::Mark> marks(1 + choices[4] / 4 % kWrongMarks);
    std::memcpy(static_cast<void*>(marks.data()), file.last(64).data(),
                marks.size() * sizeof marks[0]);
    for (jpeg::Mark& mark : marks) mark.bit %= 9 * file.size();
    reader.open(file, channels, marks);
    read_levels(reader, window_in(reader.shape()));
  });
}

}  // namespace
}  // namespace stoker::codec

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size >= 64) stoker::codec::check({data, size});
  return 0;
}
