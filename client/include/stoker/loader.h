#pragma once

#include <cstdint>
#include <filesystem>
#include <iterator>
#include <memory>
#include <optional>
#include <string>

#include "stoker/batch.h"
#include "stoker/dataset.h"
#include "stoker/export.h"
#include "stoker/options.h"
#include "stoker/stats.h"

namespace stoker {

class Engine;
class NativeEpoch;

/// Batches from this node's daemon:
///
///     for (const stoker::Batch& batch : loader) train(batch["image"], batch["label"]);
///
/// For one thread at a time, though batches may be dropped on any, and outlive the loader.
/// Everything throws a stoker::Error.
class STOKER_EXPORT Loader {
 public:
  /// One pass over an epoch. Its epoch and position are bound at the first next().
  class STOKER_EXPORT Pass {
   public:
    /// Nothing at the epoch's end. On a GPU, the batch is ready on `stream`. After a SampleError
    /// the pass goes on with the following batch; after any other failure, with the same one.
    std::optional<Batch> next(StreamHandle stream = nullptr);

   private:
    friend class Loader;
    explicit Pass(std::shared_ptr<NativeEpoch> pass) : pass_(std::move(pass)) {}
    std::shared_ptr<NativeEpoch> pass_;
  };

  class Iterator {
   public:
    explicit Iterator(Pass pass) : pass_(std::move(pass)), batch_(pass_.next()) {}

    Batch& operator*() { return batch_.value(); }
    Iterator& operator++() {
      batch_.reset();
      batch_ = pass_.next();
      return *this;
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch_; }

   private:
    Pass pass_;
    std::optional<Batch> batch_;
  };

  /// Finds the daemon, and has it check the dataset and the transforms.
  explicit Loader(const Dataset& dataset, const LoaderOptions& options = {});

  Pass pass();
  /// A pass on the default stream.
  Iterator begin() { return Iterator(pass()); }
  static std::default_sentinel_t end() { return {}; }

  /// Batches in a whole epoch.
  std::int64_t size() const;
  void set_epoch(std::int64_t epoch);
  /// JSON, the same as Python's state_dict().
  std::string state_dict() const;
  void load_state_dict(const std::string& json);
  Stats stats() const;
  /// The dataset, transforms and batch settings, for `stoker check`, `preview` and `bench`.
  void save_pipeline(const std::filesystem::path& path) const;
  void close();

 private:
  std::shared_ptr<Engine> engine_;
};

}  // namespace stoker
