#pragma once

#include <memory>
#include <mutex>

#include "client/src/discovery.h"
#include "stoker/dataset.h"

namespace stoker {

/// What the copies of a Dataset share. Thread-safe; the mutex is never held across a wait.
class DatasetState {
 public:
  DatasetState(proto::Dataset spec, bool grayscale, transforms::Compose transform)
      : spec_(std::move(spec)), grayscale_(grayscale), transform_(std::move(transform)) {}

  /// `steps` has transforms and a finish that were described earlier, and stand for a Compose.
  DatasetState(proto::Dataset spec, bool grayscale, proto::Pipeline steps)
      : spec_(std::move(spec)), grayscale_(grayscale), described_(std::move(steps)) {}

  static const std::shared_ptr<DatasetState>& of(const Dataset& dataset) { return dataset.state_; }

  const proto::Dataset& spec() const { return spec_; }
  void set_transform(transforms::Compose transform);
  /// With the dataset and its present transform filled in.
  proto::Pipeline pipeline(std::optional<DType> dtype) const;

  /// A connection on which the dataset is described, as it was the first time. Later questions go
  /// to the same service.
  std::unique_ptr<Connection> connect(const Caller& caller, bool with_samples = false);
  std::shared_ptr<const proto::Description> description(bool with_samples = false);
  Batch fetch(std::int64_t index, std::uint64_t seed);

 private:
  Caller last_caller() const;

  const proto::Dataset spec_;
  const bool grayscale_;
  const std::optional<proto::Pipeline> described_;

  mutable std::mutex mutex_;
  transforms::Compose transform_;
  std::optional<Caller> caller_;
  std::shared_ptr<const proto::Description> description_;
  /// Kept from one fetch() to the next.
  std::unique_ptr<Connection> idle_connection_;
};

}  // namespace stoker
