#include "client/src/epochs/python_epoch.h"

#include <algorithm>

#include "common/mixture.h"

namespace stoker {

PythonEpoch::PythonEpoch(std::shared_ptr<Engine> engine, ReadIndices read_indices,
                         bool is_within_loop)
    : engine_(std::move(engine)),
      pipeline_(engine_->bind_pipeline()),
      batches_(engine_->next_batches(std::move(read_indices))),
      start_(batches_.cursor()),
      pass_(engine_->begin_pass(batches_, is_within_loop)),
      resumed_digest_(pass_.resumed.value_or(Progress::Mark()).batches_digest),
      taken_(batches_.mark()) {
  ordering_ = engine_->sharding().order;
  if (!batches_.samples()) computed_order_ = engine_->order_of(start_.epoch);
  if (engine_->daemon()) stream_ = with_retries([&] { return engine_->stream_for(pipeline_); });
}

std::optional<PythonEpoch::Rows> PythonEpoch::plan() {
  const Schedule schedule = batches_.schedule();
  if (batches_.rows() == 0) return std::nullopt;
  const auto order =
      with_mixture(batches_.samples() ? listed_order(batches_.samples()) : computed_order_,
                   ordering_, start_.epoch);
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

std::vector<std::int64_t> PythonEpoch::stand_ins(const std::vector<std::int64_t>& positions,
                                                 int each) const {
  const auto batch = std::ranges::find(planned_, positions, &Planned::positions);
  if (batch == planned_.end()) throw ConfigError("no such batch is planned");
  std::vector<std::int64_t> samples;
  for (const std::int64_t position : positions) {
    for (int steps = 1; steps <= each; ++steps) {
      samples.push_back(batch->order->sample_at(position + steps * batch->order->stride()));
    }
  }
  return samples;
}

void PythonEpoch::submit(RecordedBatch batch) {
  engine_->expect_programs();
  if (!streaming_) streaming_ = engine_->keep_streaming();
  submitted_.push_back(std::move(batch));
  with_retries([&] { return stream_with_submitted(); });
}

std::shared_ptr<StreamClient> PythonEpoch::stream_with_submitted() {
  auto stream = engine_->stream_for(pipeline_);
  // The daemon has been restarted, or another pass has had the stream meanwhile.
  if (stream != stream_.lock() || run_ == 0 || stream->run_number() != run_) {
    stream_ = stream;
    stream_mark_ = {};
    run_ = stream->begin_submitting();
    sent_ = 0;
  }
  for (; sent_ < submitted_.size(); ++sent_) {
    stream->submit({start_.epoch, taken_submissions_ + static_cast<std::int64_t>(sent_)},
                   submitted_[sent_]);
  }
  return stream;
}

StagedBatch PythonEpoch::take_submitted(const Consumer& consumer) {
  const auto turn = engine_->take_turn();
  if (submitted_.empty()) throw ConfigError("no batch has been submitted");
  StagedBatch staged = with_retries([&] {
    const auto stream = stream_with_submitted();
    Delivery delivery = stream->take_submitted(consumer, engine_->batch_timeout());
    const proto::Ready& ready = delivery.ready;
    // Unless all goes well from here on, the next call sends everything again.
    const std::uint64_t run = std::exchange(run_, 0);
    if (ready.consumed() != taken_submissions_)
      throw ServiceError("the daemon sent a batch out of its order");
    StagedBatch arrays;
    if (!ready.has_failure()) arrays = stream->hand_over(delivery, consumer, std::nullopt);
    run_ = run;
    submitted_.pop_front();
    --sent_;
    ++taken_submissions_;
    daemon_seconds_ = ready.worker_seconds();
    if (ready.has_failure()) throw SampleError(ready.failure().message());
    return arrays;
  });
  engine_->give_warnings();
  return staged;
}

std::shared_ptr<StreamClient> PythonEpoch::own_stream() const {
  return stream_mark_.is_inherited() ? nullptr : stream_.lock();
}

void PythonEpoch::restart_private_daemon() {
  const auto stream = own_stream();
  if (!stream || !stream->has_failed() || !engine_->daemon().value_or(DaemonAddress()).is_private) {
    return;
  }
  with_retries([&] { return stream_with_submitted(); });
}

void PythonEpoch::note_python(const proto::PythonUsage& batch) {
  if (const auto stream = own_stream()) stream->note_python(batch);
}

void PythonEpoch::begin_wait() {
  engine_->check_open();
  wait_began_ = std::chrono::steady_clock::now();
  if (const auto stream = own_stream()) stream->begin_own_wait(taken_.cursor == start_);
}

void PythonEpoch::end_wait(std::int64_t samples, std::optional<std::uint64_t> digest) {
  taken_ = planned_.at(0).after;
  taken_.batches_digest = digest;
  planned_.pop_front();
  report_wait(samples);
  // As with the daemon's batches, a failed one counts as taken only with the next.
  if (samples == 0) return;
  engine_->advance(pass_, taken_);
  engine_->note_batch(samples, wait_began_);
}

void PythonEpoch::report_wait(std::int64_t samples) {
  if (const auto stream = own_stream()) {
    stream->end_own_wait(taken_.cursor, size_.value_or(batches_.schedule().epoch_size()), samples);
  }
}

void PythonEpoch::finish() {
  taken_.finished = true;
  engine_->advance(pass_, taken_);
  report_wait(0);
  end();
}

void PythonEpoch::end() {
  pass_ = {};
  submitted_.clear();
  streaming_.reset();
}

}  // namespace stoker
