#include "client/src/engine_pass.h"

#include "common/failure.h"

namespace stoker {

EnginePass::EnginePass(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)), interest_(engine_->passes_) {
  const auto turn = engine_->take_turn();
  const Cursor guess = engine_->progress_.next_start();
  if (engine_->sharding_.order.kind() == proto::Order::SENT ||
      schedule().rows(guess.consumed) == 0) {
    return;
  }
  const std::string pipeline = engine_->pipeline().SerializeAsString();
  with_retries([&] { return engine_->feed_for(pipeline); })->aim(guess, nullptr);
}

void EnginePass::set_samples(std::vector<std::int64_t> samples) {
  // FNV-1a, a word at a time. Resume states keep it, so it must never change.
  std::uint64_t digest = 0xcbf29ce484222325;
  for (const std::int64_t sample : samples) digest = (digest ^ sample) * 0x100000001b3;
  samples_digest_ = digest;
  samples_ = std::make_shared<const std::vector<std::int64_t>>(std::move(samples));
}

std::optional<Handed> EnginePass::next(const Consumer& consumer) {
  if (!interest_) return std::nullopt;
  const auto began = std::chrono::steady_clock::now();
  const auto turn = engine_->take_turn();
  if (number_ == 0) bind();
  if (std::exchange(batch_failed_, false) || schedule().rows(cursor_.consumed) == 0) {
    step_past_batch();
    if (!interest_) return std::nullopt;
  }

  Handed handed = with_retries([&] { return fetch_batch(consumer); });
  engine_->report_->give_warnings();
  step_past_batch();
  engine_->report_->update([&](Stats& stats) {
    ++stats.batches;
    stats.samples += std::ssize(handed.batch.indices);
    stats.wait_seconds += Seconds(std::chrono::steady_clock::now() - began).count();
  });
  return handed;
}

void EnginePass::bind() {
  pipeline_ = engine_->pipeline().SerializeAsString();
  cursor_ = engine_->progress_.next_start();
  const Progress::Mark before = engine_->progress_.mark();
  number_ = engine_->progress_.begin_pass();
  if (cursor_.consumed > 0 && !before.finished && before.sampled_digest &&
      before.sampled_digest != samples_digest_) {
    hooks().warn(
        "the sampler gives other indices than when the state was saved, so the rest of this epoch "
        "may repeat some samples and miss others; restore its generator or its epoch first");
  }
  if (engine_->progress_.is_stuck()) {
    hooks().warn(
        "two passes in a row were left before their end, so this sharded loader repeats its epoch; "
        "call set_epoch() before each pass");
  }
}

Schedule EnginePass::schedule() const {
  return {engine_->sharding_.share, samples_ ? std::ssize(*samples_) : engine_->dataset_size_};
}

Handed EnginePass::fetch_batch(const Consumer& consumer) {
  const std::shared_ptr<Feed> feed = engine_->feed_for(pipeline_);
  const Cursor following = schedule().following(cursor_);
  feed->aim(cursor_, samples_);
  Delivery delivery = feed->take(following, consumer, engine_->caller_.timeouts.batch);
  const proto::Ready& ready = delivery.ready;
  if (ready.has_failure()) {
    batch_failed_ = ready.failure().kind() == proto::Failure::SAMPLE;
    std::rethrow_exception(to_exception(ready.failure()));
  }
  try {
    engine_->note_damage(ready);
  } catch (const SampleError&) {
    batch_failed_ = true;
    throw;
  }

  Handed handed = feed->hand_over(delivery, consumer, schedule().rows(following.consumed));
  handed.batch.indices.assign(ready.indices().begin(), ready.indices().end());
  handed.batch.valid.assign(ready.valid().begin(), ready.valid().end());
  return handed;
}

void EnginePass::step_past_batch() {
  cursor_.consumed = schedule().after_batch(cursor_.consumed);
  const bool finished = schedule().rows(cursor_.consumed) == 0;
  engine_->progress_.advance(number_, {cursor_, finished, samples_digest_});
  if (finished) interest_.reset();
}

}  // namespace stoker
