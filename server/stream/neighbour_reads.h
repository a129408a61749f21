#pragma once
// A shuffle makes a request for each sample of a remote shard, which costs CPU time, and counts
// against the store's limit and its bill. While the disk cache has room, a request therefore takes
// the sample's neighbours along, which the epoch will need later. That moves the transfer to the
// start of the epoch, so it is done only while the link has bandwidth to spare.

#include <atomic>
#include <functional>

#include "server/cache/source_cache.h"
#include "server/dataset/dataset.h"

namespace stoker::stream {

/// For a stream that visits all samples. It refers to its arguments. Thread-safe.
class NeighbourReads {
 public:
  NeighbourReads(const dataset::Dataset& dataset, const cache::SourceCache& sources,
                 cache::PixelDigests digests)
      : dataset_(dataset), sources_(sources), digests_(digests) {}

  bool pays() const { return latency_votes_ > 0 && sources_.is_filling_disk(); }
  /// Calls `load`, which is for the image or the caption of a sample in a remote shard, once it has
  /// put that sample and its neighbours in the cache, if that pays.
  cache::Loaded load(std::int64_t sample, const storage::Source& source,
                     const std::function<cache::Loaded()>& load);

 private:
  /// Sources that this thread is to read, and the turns that keep others from doing so.
  struct Run {
    std::vector<storage::Source> sources;
    std::vector<std::shared_ptr<void>> turns;
  };

  /// False if there was nothing to fetch but the image.
  bool fetch_window(std::int64_t sample) const;
  /// False unless it lies in the image's window, and is still to be read.
  bool add_sample(std::int64_t sample, const storage::Source& image, Run& run) const;
  bool add_source(storage::Source source, cache::PixelDigests digests, Run& run) const;

  const dataset::Dataset& dataset_;
  const cache::SourceCache& sources_;
  const cache::PixelDigests digests_;
  /// Above 0 while most requests wait longer for their first byte than for the rest.
  std::atomic<int> latency_votes_ = 0;
};

}  // namespace stoker::stream
