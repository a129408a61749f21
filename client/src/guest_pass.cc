#include "client/src/guest_pass.h"

namespace stoker {

GuestPass::GuestPass(std::shared_ptr<Engine> engine, Draw draw, bool is_within_loop)
    : engine_(std::move(engine)),
      route_(engine_->next_route(std::move(draw))),
      start_(route_.cursor()),
      resumed_digest_(engine_->progress_.resumed().value_or(Progress::Mark()).batches_digest),
      pass_(engine_->begin_pass(route_, is_within_loop)),
      taken_(route_.mark()) {
  if (!route_.samples()) computed_order_ = engine_->order_of(start_.epoch);
  const std::string pipeline = engine_->pipeline().SerializeAsString();
  // The daemon only reports on this pass, so losing it later does no harm.
  feed_ = with_retries([&] { return engine_->feed_for(pipeline, *engine_->dataset_); });
}

std::optional<GuestPass::Rows> GuestPass::plan() {
  const Schedule schedule = route_.schedule();
  if (route_.rows() == 0) return std::nullopt;
  const auto order = route_.samples() ? listed_order(route_.samples()) : computed_order_;
  Rows rows;
  for (int row = 0, count = route_.rows(); row < count; ++row) {
    const std::int64_t position = schedule.position(route_.cursor().consumed, row);
    rows.positions.push_back(position);
    rows.samples.push_back(order->sample_at(position));
    if (position < schedule.epoch_size()) ++rows.valid;
  }
  route_.step();
  planned_.push_back({rows.positions, order, route_.mark()});
  return rows;
}

std::int64_t GuestPass::stand_in(int row, int steps) const {
  const Planned& batch = planned_.at(0);
  return batch.order->sample_at(batch.positions.at(row) + steps * batch.order->stride());
}

void GuestPass::begin_wait() {
  engine_->check_open();
  wait_began_ = std::chrono::steady_clock::now();
  if (const auto feed = feed_.lock()) feed->begin_own_wait(taken_.cursor == start_);
}

void GuestPass::end_wait(std::int64_t samples, std::optional<std::uint64_t> digest) {
  taken_ = planned_.at(0).after;
  taken_.batches_digest = digest;
  planned_.pop_front();
  if (const auto feed = feed_.lock()) feed->end_own_wait(taken_.cursor, samples);
  // As with the daemon's batches, a failed one counts as taken only with the next.
  if (samples == 0) return;
  engine_->progress_.advance(pass_.number, taken_);
  engine_->note_batch(samples, wait_began_);
}

void GuestPass::finish() {
  taken_.finished = true;
  engine_->progress_.advance(pass_.number, taken_);
  if (const auto feed = feed_.lock()) feed->end_own_wait(taken_.cursor, 0);
  end();
}

}  // namespace stoker
