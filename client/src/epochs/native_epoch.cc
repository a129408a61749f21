#include "client/src/epochs/native_epoch.h"

#include <algorithm>

#include "common/failure.h"

namespace stoker {

NativeEpoch::NativeEpoch(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)), streaming_(engine_->keep_streaming()) {
  const auto turn = engine_->take_turn();
  if (engine_->sharding().order.kind() == proto::Order::SENT) return;
  const BatchCursor guess = engine_->next_batches(nullptr);
  if (guess.rows() == 0) return;
  const Engine::BoundPipeline pipeline = engine_->bind_pipeline();
  with_retries([&] {
    return engine_->stream_for(pipeline);
  })->seek(guess.cursor(), nullptr, pipeline.pass_seed);
}

void NativeEpoch::bind(ReadIndices read_indices, bool is_within_loop) {
  pipeline_ = engine_->bind_pipeline();
  auto batches = std::make_unique<BatchCursor>(engine_->next_batches(std::move(read_indices)));
  pass_ = engine_->begin_pass(*batches, is_within_loop);
  batches_ = std::move(batches);
}

std::optional<StagedBatch> NativeEpoch::next(const Consumer& consumer) {
  if (!streaming_) return end();
  const auto began = std::chrono::steady_clock::now();
  const auto turn = engine_->take_turn();
  if (!batches_) bind(nullptr);
  if (std::exchange(batch_failed_, false) || batches_->rows() == 0) {
    step_past_batch();
    if (!streaming_) return end();
  }

  StagedBatch staged = with_retries([&] { return fetch_batch(consumer); });
  engine_->give_warnings();
  step_past_batch();
  engine_->note_batch(std::ssize(staged.batch.indices), began);
  return staged;
}

StagedBatch NativeEpoch::fetch_batch(const Consumer& consumer) {
  const std::shared_ptr<StreamClient> stream = engine_->stream_for(pipeline_);
  const Schedule schedule = batches_->schedule();
  const Cursor following = schedule.following(batches_->cursor());
  stream->seek(batches_->cursor(), batches_->samples(), pipeline_.pass_seed);
  Delivery delivery = stream->take(following, consumer, engine_->batch_timeout());
  for (std::vector<proto::Substitute> substitutes; add_substitutes(delivery.ready, substitutes);) {
    delivery = {};
    stream->seek(batches_->cursor(), batches_->samples(), pipeline_.pass_seed, substitutes);
    delivery = stream->take(following, consumer, engine_->batch_timeout());
  }
  const proto::Ready& ready = delivery.ready;
  if (ready.has_failure()) {
    batch_failed_ = ready.failure().kind() == proto::Failure::SAMPLE;
    std::rethrow_exception(to_exception(ready.failure()));
  }
  try {
    for (const proto::Damage& damage : ready.skipped()) {
      engine_->note_damage(damage.sample(), damage.message());
    }
  } catch (const SampleError&) {
    batch_failed_ = true;
    throw;
  }

  for (const proto::Trap& trap : ready.traps()) engine_->note_trap(trap);

  const std::int64_t first_known = batches_->samples() ? batches_->samples()->first_position() : 0;
  StagedBatch staged = stream->hand_over(delivery, consumer,
                                         schedule.rows(std::max(following.consumed, first_known)));
  staged.batch.indices.assign(ready.indices().begin(), ready.indices().end());
  staged.batch.valid.assign(ready.valid().begin(), ready.valid().end());
  staged.batch.captions.assign(ready.captions().begin(), ready.captions().end());
  return staged;
}

bool NativeEpoch::add_substitutes(const proto::Ready& ready,
                                  std::vector<proto::Substitute>& substitutes) const {
  if (!decode_in_trainer) return false;
  std::vector<std::int64_t> samples(ready.unreadable().begin(), ready.unreadable().end());
  for (const proto::Damage& damage : ready.skipped()) samples.push_back(damage.sample());
  const std::size_t before = substitutes.size();
  for (const std::int64_t sample : samples) {
    if (std::ranges::count(substitutes, sample, &proto::Substitute::sample) > 0) continue;
    if (auto substitute = decode_in_trainer(sample)) substitutes.push_back(std::move(*substitute));
  }
  return substitutes.size() > before;
}

std::nullopt_t NativeEpoch::end() {
  pass_ = {};
  return std::nullopt;
}

void NativeEpoch::step_past_batch() {
  batches_->step();
  engine_->advance(pass_, batches_->mark());
  if (batches_->rows() == 0) streaming_.reset();
}

}  // namespace stoker
