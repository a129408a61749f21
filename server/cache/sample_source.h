#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <utility>
#include "server/cache/cache.h"
#include "server/cache/sample_store.h"
#include "server/system/effort.h"

namespace stoker {

/// What storage, the cache or a peer gave for one visit to a sample: its file or its pixels.
struct Loaded {
  /// Holds `bytes`.
  std::shared_ptr<const void> file;
  Bytes bytes;
  Stamp version = kNoStamp;
  /// The memory that this takes outside the cache.
  std::size_t size_bytes = 0;
  Origin origin = Origin::kMemory;

  std::shared_ptr<const Item> kept_pixels;
  /// Which of the source's forms those pixels have.
  std::size_t form = 0;

  /// For another daemon's sample: the seek index that it has lent, and where a new one is to go.
  std::uint64_t index_digest = 0;
  std::string index_marks;
  std::function<void(std::uint64_t digest, Bytes marks)> share_index;

  Record record;
  std::weak_ptr<const Item> unheld;

  /// For one that waits to be used: lets the cache free what it has given.
  void let_go_of_cache() {
    if (origin == Origin::kKeptPixels) unheld = std::exchange(kept_pixels, nullptr);
    if (origin == Origin::kKeptFile) {
      unheld = std::static_pointer_cast<const Item>(std::exchange(file, nullptr));
    }
  }
  /// Undoes that. False if the cache has freed it meanwhile.
  bool hold_again() {
    if (origin == Origin::kKeptPixels) return kept_pixels || (kept_pixels = unheld.lock());
    return origin != Origin::kKeptFile || file || (file = unheld.lock());
  }
};

/// One pipeline's way to a dataset's images, through as much of the cache as it may use. Whatever
/// the way, the pixels are the same. Thread-safe. Calls throw SampleError with the cause but no
/// path.
class SampleSource {
 public:
  /// An image after some steps that are the same at each visit.
  struct Form {
    /// Tells it from other pipelines' forms.
    std::string key;
    /// How many of the pipeline's it has been through.
    int transforms = 0;
    std::function<Shape(const Shape&)> shape;
    /// Fills the item, which has that shape.
    std::function<void(ImageReader&, Item&)> make;
  };
  struct Keeping {
    bool indexes = false;
    bool files = false;
    /// The first that fits is kept. A second one is the image as it was decoded.
    std::vector<Form> forms;
    /// Of the dataset, over all epochs.
    std::int64_t visited_samples = 0;
    /// Files are kept only of the samples that this rank owns among so many daemons.
    int rank = 0;
    int daemons = 1;
  };
  struct Decoding {
    int channels = 3;
    bool turns_upright = false;
  };
  /// Gets the image, and how many transforms it has been through. It may be interrupted and called
  /// again.
  using Use = std::function<void(ImageReader&, int transforms)>;

  SampleSource(std::shared_ptr<SampleStore> store, Cache& cache, Decoding decoding,
               Keeping keeping);

  const std::shared_ptr<SampleStore>& store() const { return store_; }
  const Dataset& dataset() const { return store_->dataset(); }
  /// The step that may wait for storage. What is kept counts only if the file has not changed.
  Loaded load(std::int64_t sample) const;
  /// The step that computes. Damage anywhere in the file throws, whatever window `use` reads.
  void decode(std::int64_t sample, const Loaded& loaded, const Use& use) const;

  /// Whether the sample is another daemon's, and not at hand as pixels.
  bool is_worth_borrowing(std::int64_t sample) const;
  /// For another daemon: the index if there is one, and the file unless it would not be kept. Does
  /// not throw; the asker finds any fault for itself.
  Loaded lend(std::int64_t sample, bool with_file) const;
  void keep_index(std::int64_t sample, std::uint64_t digest, Bytes marks) const;

 private:
  using Read = std::function<void(ImageReader&)>;

  struct Room {
    std::shared_ptr<Item> pixels;
    std::size_t form = 0;
  };

  bool owns(std::int64_t sample) const { return owner_of(sample, daemons_) == rank_; }
  Loaded from_storage(std::int64_t sample) const;
  Loaded read_and_keep(std::int64_t sample) const;
  /// Among the first so many forms.
  Room find_room(std::int64_t sample, const Loaded& loaded, const Shape& image,
                 std::size_t forms) const;
  void read_file_image(std::int64_t sample, const Loaded& loaded, const Read& read) const;
  void read_usual_jpeg(std::int64_t sample, const Loaded& loaded, const Read& read) const;

  std::shared_ptr<SampleStore> store_;
  Cache& cache_;
  Decoding decoding_;
  std::vector<Form> forms_;
  std::int64_t visited_samples_;
  int rank_;
  int daemons_;
  /// Null where that tier is not used.
  Cache::Handle indexes_;
  Cache::Handle files_;
  std::vector<Cache::Handle> pixels_;
};

}  // namespace stoker
