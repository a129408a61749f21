#include "client/src/engine_pass.h"

#include "common/failure.h"

namespace stoker {

EnginePass::EnginePass(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)), interest_(engine_->passes_) {
  const auto turn = engine_->take_turn();
  if (engine_->sharding_.order.kind() == proto::Order::SENT) return;
  const Route guess = engine_->next_route(nullptr);
  if (guess.rows() == 0) return;
  const std::string pipeline = engine_->pipeline().SerializeAsString();
  with_retries([&] {
    return engine_->feed_for(pipeline, *engine_->dataset_);
  })->aim(guess.cursor(), nullptr);
}

void EnginePass::bind(Draw draw, bool is_within_loop) {
  dataset_ = engine_->dataset_;
  pipeline_ = engine_->pipeline().SerializeAsString();
  auto route = std::make_unique<Route>(engine_->next_route(std::move(draw)));
  pass_ = engine_->begin_pass(*route, is_within_loop);
  route_ = std::move(route);
}

std::optional<Handed> EnginePass::next(const Consumer& consumer) {
  if (!interest_) return end();
  const auto began = std::chrono::steady_clock::now();
  const auto turn = engine_->take_turn();
  if (!route_) bind(nullptr);
  if (std::exchange(batch_failed_, false) || route_->rows() == 0) {
    step_past_batch();
    if (!interest_) return end();
  }

  Handed handed = with_retries([&] { return fetch_batch(consumer); });
  engine_->report_->give_warnings();
  step_past_batch();
  engine_->note_batch(std::ssize(handed.batch.indices), began);
  return handed;
}

Handed EnginePass::fetch_batch(const Consumer& consumer) {
  const std::shared_ptr<Feed> feed = engine_->feed_for(pipeline_, *dataset_);
  const Schedule schedule = route_->schedule();
  const Cursor following = schedule.following(route_->cursor());
  feed->aim(route_->cursor(), route_->samples());
  Delivery delivery = feed->take(following, consumer, engine_->caller_.timeouts.batch);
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

  const std::int64_t first_known = route_->samples() ? route_->samples()->first_position() : 0;
  Handed handed =
      feed->hand_over(delivery, consumer, schedule.rows(std::max(following.consumed, first_known)));
  handed.batch.indices.assign(ready.indices().begin(), ready.indices().end());
  handed.batch.valid.assign(ready.valid().begin(), ready.valid().end());
  handed.batch.captions.assign(ready.captions().begin(), ready.captions().end());
  return handed;
}

std::nullopt_t EnginePass::end() {
  pass_ = {};
  return std::nullopt;
}

void EnginePass::step_past_batch() {
  route_->step();
  engine_->progress_.advance(pass_.number, route_->mark());
  if (route_->rows() == 0) interest_.reset();
}

}  // namespace stoker
