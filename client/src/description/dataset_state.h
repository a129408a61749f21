#pragma once

#include <memory>
#include <mutex>

#include "client/src/connection/discovery.h"
#include "client/src/description/sequence.h"
#include "stoker/dataset.h"

namespace stoker {

/// What the copies of a Dataset share. Thread-safe; the mutex is never held across a wait.
class DatasetState {
 public:
  /// `source` has the dataset and how it is decoded. `content` is that of an inline dataset.
  DatasetState(proto::Pipeline source, Steps transform,
               std::shared_ptr<const proto::Content> content = nullptr)
      : source_(std::move(source)),
        content_(std::move(content)),
        transforms_{std::move(transform)} {}
  /// For a source that has its transforms and its finish too.
  explicit DatasetState(proto::Pipeline source) : source_(std::move(source)) {}

  static const std::shared_ptr<DatasetState>& of(const Dataset& dataset) { return dataset.state_; }

  const proto::Pipeline& source() const { return source_; }
  /// One for each part of the content, or one for all.
  void set_transforms(std::vector<Steps> transforms);
  /// With the dataset and its present transform filled in.
  proto::Pipeline pipeline(std::optional<DType> dtype) const;

  /// A connection on which the dataset is described, as it was the first time. Later questions go
  /// to the same service.
  std::unique_ptr<Connection> connect(const Caller& caller, bool with_samples = false);
  std::shared_ptr<const proto::Description> description(bool with_samples = false);
  /// Null before the first description, and for a dataset that has none.
  std::shared_ptr<const proto::Snapshot> snapshot() const;
  /// From now on, samples are fetched as a loader with these arguments would have them made.
  void fetch_as(const std::optional<std::string>& service, proto::CacheLevel cache);
  Batch fetch(std::int64_t index, std::uint64_t seed);

 private:
  Caller last_caller() const;

  const proto::Pipeline source_;
  const std::shared_ptr<const proto::Content> content_;

  mutable std::mutex mutex_;
  std::vector<Steps> transforms_;
  std::optional<Caller> caller_;
  proto::CacheLevel fetch_cache_ = proto::CACHE_AUTO;
  std::shared_ptr<const proto::Description> description_;
  std::shared_ptr<const proto::Snapshot> snapshot_;
  bool has_samples_ = false;
  /// Kept from one fetch() to the next.
  std::unique_ptr<Connection> idle_connection_;
};

/// A source without its dataset. Throws ConfigError.
proto::Pipeline source_with(const Decoding& decoding, int mask_fill);

/// Absolute.
std::vector<std::string> paths_in(const proto::Listing& listing);

}  // namespace stoker
