#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "client/src/connection/discovery.h"
#include "client/src/description/sequence.h"
#include "common/listing.h"
#include "stoker/dataset.h"

namespace stoker {

/// What the copies of a Dataset share. Thread-safe; the mutex is never held across a wait.
class DatasetState {
 public:
  /// What only the client has of a dataset.
  struct Held {
    /// Of an inline dataset or a table.
    std::shared_ptr<const proto::Content> content = nullptr;
    /// Of a Mix.
    std::vector<std::shared_ptr<DatasetState>> members = {};
  };

  /// `source` has the dataset and how it is decoded. Without `transform`, the transforms and the
  /// finish come from `source` too, or from a Mix's members.
  DatasetState(proto::Pipeline source, std::optional<Steps> transform, Held held);
  explicit DatasetState(proto::Pipeline source) : source_(std::move(source)) {}

  static const std::shared_ptr<DatasetState>& of(const Dataset& dataset) { return dataset.state_; }

  const proto::Pipeline& source() const { return source_; }
  const std::shared_ptr<const proto::Content>& content() const { return held_.content; }
  /// One for each part of the content, or one for all.
  void set_transforms(std::vector<Steps> transforms);
  /// With the dataset and its present transform filled in.
  proto::Pipeline pipeline(std::optional<DType> dtype) const;

  /// A connection on which the dataset is described, as it was the first time. Later questions go
  /// to the same service.
  std::unique_ptr<Connection> connect(const Caller& caller, bool with_samples = false);
  std::shared_ptr<const proto::Description> description(bool with_samples = false);
  std::shared_ptr<const ListedSamples> samples();
  std::int64_t epoch_size();
  /// Once it is described: adds what lets any daemon have the dataset as it was then.
  void add_copy(proto::Content::Stored& part) const;
  /// From now on, samples are fetched as a loader with these arguments would have them made.
  void fetch_as(const std::optional<std::string>& service, proto::CacheLevel cache);
  Batch fetch(std::int64_t index, std::uint64_t seed);

 private:
  Caller last_caller() const;
  std::vector<Steps> transforms() const;
  void add_content(const Caller& caller, proto::Describe& request) const;
  void warn_of(const proto::Trap& trap);

  const proto::Pipeline source_;
  const Held held_ = {};

  mutable std::mutex mutex_;
  std::vector<Steps> transforms_;
  std::optional<Caller> caller_;
  proto::CacheLevel fetch_cache_ = proto::CACHE_AUTO;
  std::shared_ptr<const proto::Description> description_;
  std::shared_ptr<const proto::Snapshot> snapshot_;
  std::shared_ptr<const ListedSamples> samples_;
  bool has_samples_ = false;
  std::set<int> traps_met_;
  /// Kept from one fetch() to the next.
  std::unique_ptr<Connection> idle_connection_;
};

/// A source without its dataset. Throws ConfigError.
proto::Pipeline source_with(const Decoding& decoding, int mask_fill);

/// Throws ConfigError.
std::shared_ptr<DatasetState> mix_of(const std::vector<Dataset>& datasets,
                                     const std::vector<double>& weights,
                                     std::optional<std::int64_t> length);
/// Parses the Content that Python has made of a table, and names it in the ImageList's spec.
std::shared_ptr<const proto::Content> adopt_table(std::string_view serialized,
                                                  proto::Dataset& spec);

}  // namespace stoker
