#include "client/src/epochs/python_epoch.h"

namespace stoker {

PythonEpoch::PythonEpoch(std::shared_ptr<Engine> engine, ReadIndices read_indices,
                         bool is_within_loop)
    : engine_(std::move(engine)),
      batches_(engine_->next_batches(std::move(read_indices))),
      start_(batches_.cursor()),
      pass_(engine_->begin_pass(batches_, is_within_loop)),
      resumed_digest_(pass_.resumed.value_or(Progress::Mark()).batches_digest),
      taken_(batches_.mark()) {
  if (!batches_.samples()) computed_order_ = engine_->order_of(start_.epoch);
  const Engine::BoundPipeline pipeline = engine_->bind_pipeline();
  // The daemon only reports on this pass, so losing it later does no harm.
  stream_ = with_retries([&] { return engine_->stream_for(pipeline); });
}

std::optional<PythonEpoch::Rows> PythonEpoch::plan() {
  const Schedule schedule = batches_.schedule();
  if (batches_.rows() == 0) return std::nullopt;
  const auto order = batches_.samples() ? listed_order(batches_.samples()) : computed_order_;
  Rows rows;
  for (int row = 0, count = batches_.rows(); row < count; ++row) {
    const std::int64_t position = schedule.position(batches_.cursor().consumed, row);
    rows.positions.push_back(position);
    rows.samples.push_back(order->sample_at(position));
    if (position < schedule.epoch_size()) ++rows.valid;
  }
  batches_.step();
  planned_.push_back({rows.positions, order, batches_.mark()});
  return rows;
}

std::int64_t PythonEpoch::stand_in(int row, int steps) const {
  const Planned& batch = planned_.at(0);
  return batch.order->sample_at(batch.positions.at(row) + steps * batch.order->stride());
}

void PythonEpoch::begin_wait() {
  engine_->check_open();
  wait_began_ = std::chrono::steady_clock::now();
  if (const auto stream = stream_.lock()) stream->begin_own_wait(taken_.cursor == start_);
}

void PythonEpoch::end_wait(std::int64_t samples, std::optional<std::uint64_t> digest) {
  taken_ = planned_.at(0).after;
  taken_.batches_digest = digest;
  planned_.pop_front();
  if (const auto stream = stream_.lock()) stream->end_own_wait(taken_.cursor, samples);
  // As with the daemon's batches, a failed one counts as taken only with the next.
  if (samples == 0) return;
  engine_->advance(pass_, taken_);
  engine_->note_batch(samples, wait_began_);
}

void PythonEpoch::finish() {
  taken_.finished = true;
  engine_->advance(pass_, taken_);
  if (const auto stream = stream_.lock()) stream->end_own_wait(taken_.cursor, 0);
  end();
}

}  // namespace stoker
