#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/schedule.h"
#include "server/stream/batch_writer.h"

namespace stoker::stream {

struct Row {
  struct Skipped {
    std::int64_t sample = 0;
    std::string cause;
  };

  /// A stand-in's, if the row's own was skipped.
  std::int64_t sample = 0;
  bool valid = false;
  std::optional<Skipped> skipped;
  std::exception_ptr error;
  Rendered content;
};

/// The rows of one batch, with their loads under way. It knows no ring.
class BatchPlan {
 public:
  virtual ~BatchPlan() = default;

  virtual Cursor cursor() const = 0;
  virtual int rows() const = 0;
  /// On a worker, once for each row and each stream. Failures are in the row.
  virtual Row row(int index) = 0;
  /// For messages.
  virtual std::string name_of(const Row& row) const = 0;
};

/// Where a stream's batches come from. For the event loop only.
class BatchSource {
 public:
  struct Next {
    std::shared_ptr<BatchPlan> plan;
    std::shared_ptr<const BatchWriter> writer;
  };

  virtual ~BatchSource() = default;

  /// Nothing if no batch is to be had for now. Throws if none ever will be.
  virtual std::optional<Next> next() = 0;

  /// Set by the stream. To be called when next() has more to give.
  std::function<void()> on_progress;
};

}  // namespace stoker::stream
