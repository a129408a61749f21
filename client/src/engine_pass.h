#pragma once

#include "client/src/engine.h"
#include "client/src/route.h"

namespace stoker {

/// One walk through an epoch. Passes of one loader may be interleaved: each has its own cursor.
class EnginePass {
 public:
  /// Unless a sampler has to run first, has the daemon begin what next() will probably ask for.
  explicit EnginePass(std::shared_ptr<Engine> engine);

  /// Settles the epoch, the position and the pipeline. Without a foreign sampler, the first next()
  /// does that.
  /// `is_within_loop` if the trainer is known to be in the body of a loop over another pass.
  void bind(Draw draw, bool is_within_loop = false);
  std::optional<Handed> next(const Consumer& consumer);

 private:
  Handed fetch_batch(const Consumer& consumer);
  void step_past_batch();
  std::nullopt_t end();

  std::shared_ptr<Engine> engine_;
  /// Null once the pass is over.
  std::shared_ptr<void> interest_;
  /// These four are set when the pass is bound.
  Engine::OpenPass pass_;
  std::shared_ptr<DatasetState> dataset_;
  std::string pipeline_;
  std::unique_ptr<Route> route_;
  /// A failed batch counts as taken only when the trainer asks for more, so a checkpoint that is
  /// written as the error unwinds resumes at that batch.
  bool batch_failed_ = false;
};

}  // namespace stoker
