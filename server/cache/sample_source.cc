#include "server/cache/sample_source.h"

#include <xxhash.h>

#include <algorithm>

#include "server/cache/kept_pixels.h"
#include "server/codec/decode.h"
#include "server/codec/jpeg/reader.h"
#include "server/codec/orientation.h"

namespace stoker {
namespace {

KeptPixelReader read_kept(const Item& pixels) {
  thread_local Buffer scratch;
  return {pixels, scratch};
}

MemoryReader read_upright(ImageReader& reader, int orientation) {
  thread_local Buffer stored;
  thread_local Buffer turned;
  copy_whole(reader, stored.resize(reader.shape().size_bytes()));
  return MemoryReader(
      turn_upright(packed_view(stored.data(), reader.shape()), orientation, turned));
}

Loaded from_cache(const std::shared_ptr<const Item>& file) {
  return {file, file->bytes(), file->version, 0, Origin::kKeptFile};
}

jpeg::SeekIndex as_index(Bytes marks) {
  return {reinterpret_cast<const jpeg::Mark*>(marks.data()), marks.size() / sizeof(jpeg::Mark)};
}

}  // namespace

SampleSource::SampleSource(std::shared_ptr<SampleStore> store, Cache& cache, Decoding decoding,
                           Keeping keeping)
    : store_(std::move(store)),
      cache_(cache),
      decoding_(decoding),
      forms_(std::move(keeping.forms)),
      visited_samples_(keeping.visited_samples),
      rank_(keeping.rank),
      daemons_(keeping.daemons) {
  if (!dataset().schema().has_files()) return;
  const std::int64_t samples = dataset().size();
  if (keeping.indexes) indexes_ = cache_.open(store_, Tier::kIndex, "", samples);
  if (keeping.files) files_ = cache_.open(store_, Tier::kBytes, "", samples);
  for (const Form& form : forms_) {
    pixels_.push_back(cache_.open(store_, Tier::kPixels, form.key, samples));
  }
}

Loaded SampleSource::load(std::int64_t sample) const {
  const Schema& schema = dataset().schema();
  if (!schema.has_files())
    return {.origin = schema.pins_files ? Origin::kStorage : Origin::kMemory};
  std::optional<Stamp> version;
  const auto current = [&](const Cache::Handle& shelf) {
    // While storage takes its time, the cache must be able to free the item.
    const std::weak_ptr found = shelf ? cache_.find(shelf, sample) : nullptr;
    if (!found.expired() && !version) version = dataset().image_version(sample);
    const auto item = found.lock();
    return item && item->version == version ? item : nullptr;
  };
  for (std::size_t form = 0; form < pixels_.size(); ++form) {
    if (const auto pixels = current(pixels_[form])) {
      return {.version = pixels->version,
              .origin = Origin::kKeptPixels,
              .kept_pixels = pixels,
              .form = form};
    }
  }
  if (const auto file = current(files_)) return from_cache(file);
  return files_ && owns(sample) ? read_and_keep(sample) : from_storage(sample);
}

Loaded SampleSource::from_storage(std::int64_t sample) const {
  const auto file = std::make_shared<FileContent>(dataset().read_image(sample));
  return {file, file->bytes(), file->stamp, file->size_bytes, Origin::kStorage};
}

Loaded SampleSource::read_and_keep(std::int64_t sample) const {
  const auto turn = store_->take_turn(sample);
  if (const auto kept = cache_.find(files_, sample);
      kept && kept->version == dataset().image_version(sample)) {
    return from_cache(kept);
  }
  Loaded loaded = from_storage(sample);
  if (loaded.version != kNoStamp) cache_.put(files_, sample, loaded.version, loaded.bytes);
  return loaded;
}

bool SampleSource::is_worth_borrowing(std::int64_t sample) const {
  return !owns(sample) &&
         std::ranges::none_of(pixels_, [&](auto& shelf) { return !!cache_.find(shelf, sample); });
}

Loaded SampleSource::lend(std::int64_t sample, bool with_file) const {
  Loaded loaded;
  try {
    if (with_file && (cache_.find(files_, sample) || !cache_.is_full(files_)))
      loaded = load(sample);
  } catch (const std::exception&) {
    return {};
  }
  if (const auto index = cache_.find(indexes_, sample)) {
    loaded.index_digest = index->version;
    loaded.index_marks.assign(index->bytes().begin(), index->bytes().end());
  }
  return loaded;
}

void SampleSource::keep_index(std::int64_t sample, std::uint64_t digest, Bytes marks) const {
  cache_.put(indexes_, sample, digest, marks);
}

void SampleSource::decode(std::int64_t sample, const Loaded& loaded, const Use& use) const {
  if (!dataset().schema().has_files()) {
    MemoryReader reader(loaded.record.raw_image);
    use(reader, 0);
    return;
  }
  Room room;
  const auto keep_or_use = [&](ImageReader& reader, std::optional<std::size_t> form) {
    if (!room.pixels)
      room = find_room(sample, loaded, reader.shape(), form.value_or(forms_.size()));
    room.pixels ? forms_[room.form].make(reader, *room.pixels)
                : use(reader, form ? forms_[*form].transforms : 0);
  };
  if (loaded.kept_pixels) {
    KeptPixelReader reader = read_kept(*loaded.kept_pixels);
    keep_or_use(reader, loaded.form);
  } else {
    const int orientation = decoding_.turns_upright ? orientation_of(loaded.bytes) : kUpright;
    read_file_image(sample, loaded, [&](ImageReader& reader) {
      if (orientation == kUpright) return keep_or_use(reader, std::nullopt);
      MemoryReader upright = read_upright(reader, orientation);
      keep_or_use(upright, std::nullopt);
    });
  }
  if (room.pixels) {
    cache_.publish(pixels_[room.form], sample, *room.pixels);
    KeptPixelReader reader = read_kept(*room.pixels);
    use(reader, forms_[room.form].transforms);
  }
}

SampleSource::Room SampleSource::find_room(std::int64_t sample, const Loaded& loaded,
                                           const Shape& image, std::size_t forms) const {
  const Stamp version = loaded.version;
  const std::size_t file_bytes = loaded.bytes.size() / daemons_;
  const Cache::Outlook outlook{visited_samples_,
                               file_bytes + file_bytes / jpeg::kFileBytesPerIndexByte};
  for (std::size_t form = 0; form < forms && version != kNoStamp; ++form) {
    const Shape shape = forms_[form].shape(image);
    auto pixels =
        cache_.reserve(pixels_[form], sample, {version, kept_bytes(shape), shape}, outlook);
    // Another stream may have come first.
    if (pixels || cache_.has_room_for(pixels_[form], sample)) return {std::move(pixels), form};
  }
  return {};
}

void SampleSource::read_file_image(std::int64_t sample, const Loaded& loaded,
                                   const Read& read) const {
  try {
    if (is_jpeg(loaded.bytes)) return read_usual_jpeg(sample, loaded, read);
  } catch (const jpeg::Unusual&) {  // NOLINT(bugprone-empty-catch): the library takes over.
  }
  thread_local Buffer scratch;
  const std::unique_ptr<Buffer, decltype([](Buffer* used) { used->trim(); })> trimming(&scratch);
  const auto reader = open_image(loaded.bytes, decoding_.channels, scratch);
  read(*reader);
  if (!store_->is_known_whole(sample, loaded.version)) {
    reader->check_rest();
    store_->note_whole(sample, loaded.version);
  }
}

void SampleSource::read_usual_jpeg(std::int64_t sample, const Loaded& loaded,
                                   const Read& read) const {
  const Bytes file = loaded.bytes;
  thread_local const auto reader = std::make_unique<jpeg::Reader>();
  // A stale index would give wrong pixels in silence, so it is tied to the very bytes.
  const std::uint64_t digest = indexes_ ? XXH3_64bits(file.data(), file.size()) : 0;
  const auto kept = indexes_ ? cache_.find(indexes_, sample) : nullptr;
  thread_effort.had_index = true;
  if (!loaded.index_marks.empty() && loaded.index_digest == digest) {
    reader->open(file, decoding_.channels, as_index(bytes_of(loaded.index_marks)));
  } else if (kept && kept->version == digest) {
    reader->open(file, decoding_.channels, as_index(kept->bytes()));
  } else {
    thread_effort.had_index = false;
    reader->open(file, decoding_.channels);
    if (indexes_) {
      const std::vector<jpeg::Mark> marks = thin_out(reader->index(), file.size());
      const Bytes made{reinterpret_cast<const std::uint8_t*>(marks.data()),
                       marks.size() * sizeof(jpeg::Mark)};
      loaded.share_index ? loaded.share_index(digest, made) : keep_index(sample, digest, made);
    }
  }
  read(*reader);
}

}  // namespace stoker
