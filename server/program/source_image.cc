#include "server/program/source_image.h"

#include <xxhash.h>

#include "common/fail.h"
#include "server/codec/decode.h"
#include "server/codec/jpeg/packed.h"
#include "server/codec/orientation.h"
#include "server/ops/operations.h"

namespace stoker::program {
namespace {

struct Scratch {
  Buffer decoded;
  Buffer stored;
  Buffer upright;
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
  if (jpeg_ || decoder_) scratch.decoded.trim();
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
    orientation_ = header.orientation;
    return read_from(*loaded_->pixels);
  }
  if (decoding_->mode() == proto::Decoding::MASK) return open_mask();

  const bool is_packed = !loaded_->packed.empty();
  if (is_packed || (codec::is_jpeg(loaded_->bytes) && channels < 4)) {
    reader_ = &jpeg_.emplace(*loaded_, channels, *cache_, scratch.decoded);
  } else {
    decoder_ = codec::open_image(loaded_->bytes, channels, scratch.decoded, is_known_whole());
    reader_ = decoder_.get();
  }
  if (decoding_->exif_transpose()) {
    orientation_ = is_packed ? codec::jpeg::header_of(loaded_->packed).orientation
                             : codec::orientation_of(loaded_->bytes);
  }
  shape_ = reader_->shape();
  if (orientation_ >= codec::kFirstSideways) std::swap(shape_.width, shape_.height);
}

bool SourceImage::is_known_whole() const {
  return cache_->cache().is_known_whole(loaded_->key, loaded_->status.version);
}

void SourceImage::open_mask() {
  ImageView mask = codec::decode_mask(loaded_->bytes, scratch.decoded, scratch.stored);
  if (mask.shape.channels != 1) {
    throw SampleError("it holds colours or numbers over 255, and a program's mask has bytes");
  }
  const int orientation =
      decoding_->exif_transpose() ? codec::orientation_of(loaded_->bytes) : codec::kUpright;
  if (orientation != codec::kUpright)
    mask = codec::turn_upright(mask, orientation, scratch.upright);
  shape_ = mask.shape;
  has_decoded_mask_ = true;
  reader_ = &in_memory_.emplace(mask);
}

void SourceImage::read_from(const cache::Item& pixels) {
  reader_ = &in_memory_.emplace(cache::cached_image(pixels));
}

int SourceImage::begin(const proto::Program::Input& input, ops::Canvas& canvas) {
  const Shape source = shape();
  if (const proto::Size& size = input.size();
      input.has_size() && (size.width() != source.width || size.height() != source.height)) {
    fail<SampleError>("it is {} x {}, and its program is for {} x {}", source.height, source.width,
                      size.height(), size.width());
  }
  if (loaded_ == nullptr || loaded_->has_prefix) {
    canvas.begin(timed_.emplace(*reader_));
    return loaded_ == nullptr ? 0 : input.fixed_operations();
  }

  const std::span fixed(input.chain().operations().data(), input.fixed_operations());
  const cache::PixelHeader decoded{source, source.width, source.height, orientation_};
  cache::PixelHeader prefix = decoded;
  for (const auto* operation : fixed) prefix.shape = ops::result_shape(*operation, prefix.shape);
  const auto addition =
      cache_->admit(*loaded_, jpeg_.has_value(), decoded, fixed.empty() ? nullptr : &prefix);
  {
    const system::StageTimer timer(system::Stage::kDecode);
    if (addition.packs && jpeg_) jpeg_->pack();
    if (orientation_ != codec::kUpright && (jpeg_ || decoder_)) {
      const ImageView stored = copy_whole(*reader_, scratch.stored);
      reader_ = &in_memory_.emplace(codec::turn_upright(stored, orientation_, scratch.upright));
    }
    if (addition.pixels && !addition.is_prefix) {
      added_ = addition.pixels;
      add_pixels(decoded, *reader_, *added_);
      read_from(*added_);
    }
  }
  canvas.begin(timed_.emplace(*reader_));
  if (!addition.is_prefix) return 0;
  for (const auto* operation : fixed) ops::apply(*operation, canvas);
  MemoryReader result(canvas.view());
  add_pixels(prefix, result, *addition.pixels);
  return input.fixed_operations();
}

void SourceImage::add_pixels(const cache::PixelHeader& header, ImageReader& pixels,
                             cache::Item& room) {
  cache::store_pixels(header, pixels, room);
  end();
  cache_->cache().publish(room);
}

void SourceImage::end() {
  if (!jpeg_ && !decoder_ && !std::exchange(has_decoded_mask_, false)) return;
  const system::StageTimer timer(system::Stage::kDecode);
  // Noting a file as whole also lets the cache recognise its second visit.
  const bool is_worth_marking = decoder_ || (jpeg_ && !jpeg_->needs_no_check()) ||
                                (cache_->keeps_pixels() && loaded_->digests.decoded != 0);
  if (is_worth_marking && !is_known_whole()) {
    if (jpeg_) jpeg_->check_rest();
    if (decoder_) decoder_->check_rest();
    const storage::Version version = loaded_->status.version;
    if (version != storage::kNoVersion) cache_->cache().note_whole(loaded_->key, version);
  }
  jpeg_.reset();
  decoder_.reset();
  scratch.decoded.trim();
}

cache::PixelDigests pixel_digests(const proto::Decoding& decoding, std::string_view fixed) {
  const std::array<int, 2> how{decoding.mode(), decoding.exif_transpose() ? 1 : 0};
  const std::uint64_t decoded = XXH3_64bits(how.data(), sizeof how) | 1;
  return {fixed.empty() ? 0 : XXH3_64bits_withSeed(fixed.data(), fixed.size(), decoded) | 1,
          decoded,
          decoding.mode() == proto::Decoding::RGB || decoding.mode() == proto::Decoding::GRAY};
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
