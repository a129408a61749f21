#include "server/program/source_image.h"

#include <xxhash.h>

#include "common/fail.h"
#include "server/codec/decode.h"
#include "server/codec/orientation.h"
#include "server/ops/operations.h"
#include "server/program/jpeg_reader.h"

namespace stoker::program {
namespace {

struct Scratch {
  Buffer decoded;
  Buffer stored;
  Buffer upright;
  Buffer cached_rows;
};

thread_local Scratch scratch;

}  // namespace

int channels_of(const proto::Decoding& decoding) {
  if (decoding.mode() == proto::Decoding::RGBA) return 4;
  return decoding.mode() == proto::Decoding::RGB ? 3 : 1;
}

SourceImage::SourceImage(const ImageView& pixels) : shape_(pixels.shape), in_memory_(pixels) {
  reader_ = &*in_memory_;
}

SourceImage::~SourceImage() {
  if (decoder_) scratch.decoded.trim();
}

Shape SourceImage::shape() {
  if (reader_ == nullptr) open();
  return shape_;
}

void SourceImage::open() {
  const system::StageTimer timer(system::Stage::kDecode);
  const int channels = channels_of(*decoding_);
  if (loaded_->pixels != nullptr) {
    const auto& header = cache::PixelHeader::of(*loaded_->pixels);
    shape_ = {header.source_width, header.source_height, channels};
    return read_from(*loaded_->pixels);
  }
  if (decoding_->mode() == proto::Decoding::MASK) return open_mask();

  decoder_ = codec::is_jpeg(loaded_->bytes) && channels < 4
                 ? open_jpeg(*loaded_, channels, *cache_, scratch.decoded)
                 : codec::open_image(loaded_->bytes, channels, scratch.decoded);
  reader_ = decoder_.get();
  const int orientation =
      decoding_->exif_transpose() ? codec::orientation_of(loaded_->bytes) : codec::kUpright;
  if (orientation != codec::kUpright) {
    const Shape stored = decoder_->shape();
    copy_whole(*decoder_, scratch.stored.resize(stored.size_bytes()));
    reader_ = &in_memory_.emplace(codec::turn_upright(packed_view(scratch.stored.data(), stored),
                                                      orientation, scratch.upright));
  }
  shape_ = reader_->shape();
}

void SourceImage::open_mask() {
  constexpr int kFirstSideways = 5;
  ImageView mask = codec::decode_mask(loaded_->bytes, scratch.stored);
  if (decoding_->exif_transpose()) {
    int orientation = codec::orientation_of(loaded_->bytes);
    if (orientation == codec::kUpright && image_ != nullptr) {
      orientation = codec::orientation_of(image_->loaded_->bytes);
      // It fits only the upright image, and so was drawn on that.
      if (orientation >= kFirstSideways && mask.shape.width != image_->shape_.height) {
        orientation = codec::kUpright;
      }
    }
    if (orientation != codec::kUpright) {
      mask = codec::turn_upright(mask, orientation, scratch.upright);
    }
  }
  shape_ = mask.shape;
  if (image_ != nullptr &&
      (shape_.width != image_->shape_.width || shape_.height != image_->shape_.height)) {
    fail<SampleError>("it is {} x {}, and the image {} x {}", shape_.height, shape_.width,
                      image_->shape_.height, image_->shape_.width);
  }
  reader_ = &in_memory_.emplace(mask);
}

void SourceImage::read_from(const cache::Item& pixels) {
  reader_ = &cached_.emplace(pixels, scratch.cached_rows);
}

int SourceImage::begin(const proto::Program::Input& input, ops::Canvas& canvas) {
  const Shape source = shape();
  if (const proto::Size& size = input.size();
      input.has_size() && (size.width() != source.width || size.height() != source.height)) {
    fail<SampleError>("it is {} x {}, and its program is for {} x {}", source.height, source.width,
                      size.height(), size.width());
  }
  canvas.begin(timed_.emplace(*reader_));
  if (loaded_ == nullptr) return 0;
  if (loaded_->has_prefix) return input.fixed_operations();

  // The result of the fixed operations saves the most time. Failing that, the decoded image may be
  // small enough to be cached.
  const std::span fixed(input.chain().operations().data(), input.fixed_operations());
  cache::PixelHeader header{source, source.width, source.height};
  cache::SourceCache::PixelRoom room;
  if (!fixed.empty()) {
    for (const auto* operation : fixed) header.shape = ops::result_shape(*operation, header.shape);
    room = cache_->reserve_pixels(*loaded_, true, header);
  }
  if (room.item) {
    for (const auto* operation : fixed) ops::apply(*operation, canvas);
    MemoryReader result(canvas.view());
    cache::store_pixels(header, result, *room.item);
    end();
    cache_->cache().publish(*room.item);
    return input.fixed_operations();
  }
  header.shape = source;
  if (room.is_taken || loaded_->pixels != nullptr) return 0;
  added_ = cache_->reserve_pixels(*loaded_, false, header).item;
  if (!added_) return 0;
  {
    const system::StageTimer timer(system::Stage::kDecode);
    cache::store_pixels(header, *reader_, *added_);
  }
  end();
  cache_->cache().publish(*added_);
  read_from(*added_);
  canvas.begin(timed_.emplace(*reader_));
  return 0;
}

void SourceImage::end() {
  if (!decoder_) return;
  const system::StageTimer timer(system::Stage::kDecode);
  decoder_->check_rest();
  decoder_.reset();
  scratch.decoded.trim();
}

cache::PixelDigests pixel_digests(const proto::Decoding& decoding, std::string_view fixed) {
  const std::array<int, 2> how{decoding.mode(), decoding.exif_transpose() ? 1 : 0};
  const std::uint64_t decoded = XXH3_64bits(how.data(), sizeof how) | 1;
  return {fixed.empty() ? 0 : XXH3_64bits_withSeed(fixed.data(), fixed.size(), decoded) | 1,
          decoded};
}

cache::PixelDigests pixel_digests(const proto::Program::Input& input) {
  proto::Chain fixed;
  const auto& operations = input.chain().operations();
  fixed.mutable_operations()->Add(operations.begin(),
                                  operations.begin() + input.fixed_operations());
  // The tag keeps these apart from serialised transforms.
  return pixel_digests(input.decoding(), input.fixed_operations() == 0
                                             ? ""
                                             : "operations" + fixed.SerializeAsString());
}

}  // namespace stoker::program
