#pragma once

#include "client/src/epochs/batch_cursor.h"
#include "client/src/epochs/engine.h"

namespace stoker {

/// One pass over an epoch whose batches the daemon makes.
/// Passes of one loader may be interleaved: each has its own cursor.
class NativeEpoch {
 public:
  /// Unless a sampler has to run first, has the daemon begin what next() will probably ask for.
  explicit NativeEpoch(std::shared_ptr<Engine> engine);

  /// Settles the epoch, the position and the pipeline. Without a foreign sampler, the first next()
  /// does that.
  /// `is_within_loop` if the trainer is known to be in the body of a loop over another pass.
  void bind(ReadIndices read_indices, bool is_within_loop = false);
  std::optional<StagedBatch> next(const Consumer& consumer);

  /// If set, it is asked for the pixels of each sample that the daemon cannot read.
  std::function<std::optional<proto::Substitute>(std::int64_t sample)> decode_in_trainer;

 private:
  StagedBatch fetch_batch(const Consumer& consumer);
  /// Tells whether it has found any.
  bool add_substitutes(const proto::Ready& ready,
                       std::vector<proto::Substitute>& substitutes) const;
  void step_past_batch();
  std::nullopt_t end();

  std::shared_ptr<Engine> engine_;
  /// Null once the pass is over.
  std::shared_ptr<void> streaming_;
  /// These three are set when the pass is bound.
  Engine::OpenPass pass_;
  Engine::BoundPipeline pipeline_;
  std::unique_ptr<BatchCursor> batches_;
  /// A failed batch counts as taken only when the trainer asks for more, so a checkpoint that is
  /// written as the error unwinds resumes at that batch.
  bool batch_failed_ = false;
};

}  // namespace stoker
