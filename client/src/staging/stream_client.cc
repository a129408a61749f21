#include "client/src/staging/stream_client.h"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <csignal>

#include "client/src/connection/host_program.h"
#include "common/fail.h"
#include "common/failure.h"

namespace stoker {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kIdleBeforeParking = 10s;
constexpr auto kBetweenReports = 100ms;

}  // namespace

StreamClient::StreamClient(std::unique_ptr<Connection> connection, std::shared_ptr<Stager> stager,
                           std::shared_ptr<const Report> report, OpenEpochs open_epochs)
    : connection_(std::move(connection)),
      stager_(std::move(stager)),
      report_(std::move(report)),
      open_epochs_(std::move(open_epochs)),
      thread_([this] { run(); }) {}

std::shared_ptr<StreamClient> StreamClient::start(std::unique_ptr<Connection> connection,
                                                  std::shared_ptr<Stager> stager,
                                                  const Stager::Setup& setup,
                                                  OpenEpochs open_epochs) {
  const auto end = [setup, mark = ForkMark()](StreamClient* stream) {
    if (mark.is_inherited()) return;
    if (stream->stop(setup.closing_deadline())) return delete stream;
    keep_for_ever(stream);
    setup.warn_of_hung_gpu();
  };
  try {
    return {new StreamClient(std::move(connection), std::move(stager), setup.report,
                             std::move(open_epochs)),
            end};
  } catch (const std::system_error& error) {
    stoker::fail<ServiceError>("cannot start the loader's thread: {}; {}", error.what(),
                               kThreadLimitRemedy);
  }
}

bool StreamClient::stop(Clock::time_point deadline) {
  fail(std::make_exception_ptr(ServiceError("the stream has ended")));
  std::unique_lock lock(mutex_);
  const bool has_ended = changed_.wait_until(lock, deadline, [&] { return has_ended_; });
  lock.unlock();
  has_ended ? thread_.join() : thread_.detach();
  return has_ended;
}

void StreamClient::seek(Cursor cursor, const SentSamples& samples,
                        std::optional<std::uint64_t> pass_seed,
                        std::span<const proto::Substitute> substitutes) {
  const std::lock_guard lock(mutex_);
  last_use_ = Clock::now();
  // With a pass's seed, the daemon stops at the epoch's end.
  const bool goes_on = pass_seed_ == pass_seed && (!pass_seed || sought_epoch_ == cursor.epoch);
  if (expected_ == cursor && samples_ == samples && goes_on && substitutes.empty()) return;
  expected_ = position_ = cursor;
  is_new_pass_ = true;
  samples_ = samples;
  pass_seed_ = pass_seed;
  sought_epoch_ = cursor.epoch;
  proto::ClientMessage message;
  proto::Seek& seek = *message.mutable_seek();
  seek.set_run(++run_);
  seek.set_epoch(cursor.epoch);
  seek.set_consumed(cursor.consumed);
  if (samples) *seek.mutable_sampled() = *samples;
  if (pass_seed) seek.set_pass_seed(*pass_seed);
  seek.mutable_substitutes()->Add(substitutes.begin(), substitutes.end());
  outbox_->post(std::move(message));
  queue_.clear();
}

std::uint64_t StreamClient::begin_submitting() {
  const std::lock_guard lock(mutex_);
  expected_.emplace();
  queue_.clear();
  return ++run_;
}

std::uint64_t StreamClient::run_number() const {
  const std::lock_guard lock(mutex_);
  return run_;
}

void StreamClient::submit(Cursor cursor, const RecordedBatch& batch) {
  proto::ClientMessage message;
  proto::Submit& submit = *message.mutable_submit();
  submit.set_epoch(cursor.epoch);
  submit.set_consumed(cursor.consumed);
  // On the wire this is the field itself, and the trainer's thread is spared parsing it.
  proto::Submit::GetReflection()->MutableUnknownFields(&submit)->AddLengthDelimited(
      proto::Submit::kCollatedFieldNumber, batch.programs);
  submit.set_attached_bytes(batch.attached_bytes);
  Descriptor attached;
  if (batch.attached)
    attached = Descriptor(
        checked(fcntl(batch.attached.get(), F_DUPFD_CLOEXEC, 0), "pass on a batch's files"));
  const std::lock_guard lock(mutex_);
  last_use_ = Clock::now();
  submit.set_run(run_);
  outbox_->post(std::move(message), std::move(attached));
}

Delivery StreamClient::take_submitted(const Consumer& consumer, Seconds limit) {
  const auto began = Clock::now();
  await_delivery(consumer, limit);
  const std::lock_guard lock(mutex_);
  python_.set_daemon_wait_seconds(python_.daemon_wait_seconds() +
                                  Seconds(Clock::now() - began).count());
  return pop_delivery();
}

Delivery StreamClient::take(Cursor following, const Consumer& consumer, Seconds limit) {
  std::unique_lock beginning(mutex_);
  stopwatch_.begin_wait(std::exchange(is_new_pass_, following.consumed == 0));
  beginning.unlock();
  const std::shared_ptr<void> timing(nullptr, [this](void*) {
    const std::lock_guard ending(mutex_);
    stopwatch_.end_wait();
  });
  await_delivery(consumer, limit);

  const std::lock_guard lock(mutex_);
  if (!error_ &&
      expected_ != Cursor{queue_.front().ready.epoch(), queue_.front().ready.consumed()}) {
    error_ = std::make_exception_ptr(ServiceError("the daemon sent a batch out of its order"));
  }
  Delivery delivery = pop_delivery();
  expected_ = position_ = following;
  return delivery;
}

Delivery StreamClient::pop_delivery() {
  if (error_) std::rethrow_exception(error_);
  Delivery delivery = std::move(queue_.front());
  queue_.pop_front();
  return delivery;
}

void StreamClient::await_delivery(const Consumer& consumer, Seconds limit) {
  const bool arrived = wait_for(limit, [&](std::chrono::milliseconds slice) {
    stager_->recycle();
    const bool is_gpu_busy = slice > 0ms && stager_->is_gpu_busy(consumer);
    if (is_gpu_busy) slice = 2ms;
    std::unique_lock lock(mutex_);
    stopwatch_.set_gpu_busy(is_gpu_busy);
    const auto has_news = [&] { return !queue_.empty() || error_; };
    return has_news() || (slice > 0ms && changed_.wait_for(lock, slice, has_news));
  });
  if (!arrived) connection_->fail_timed_out(limit, "deliver a batch");
}

StagedBatch StreamClient::hand_over(Delivery& delivery, const Consumer& consumer,
                                    std::optional<int> next_rows) {
  const auto began = Clock::now();
  StagedBatch staged = stager_->hand_over(delivery, consumer, next_rows);
  if (delivery.transfer) outbox_->wake();
  const std::lock_guard lock(mutex_);
  stopwatch_.note_hand_over(began);
  return staged;
}

void StreamClient::begin_own_wait(bool begins_pass) {
  const std::lock_guard lock(mutex_);
  stopwatch_.begin_wait(begins_pass);
}

void StreamClient::end_own_wait(Cursor position, std::int64_t epoch_size, std::int64_t samples) {
  const std::lock_guard lock(mutex_);
  stopwatch_.end_wait(samples > 0 && !error_);
  position_ = position;
  own_epoch_size_ = epoch_size;
  own_samples_ += samples;
}

void StreamClient::note_python(const proto::PythonUsage& batch) {
  const std::lock_guard lock(mutex_);
  python_.set_workers(batch.workers());
  python_.set_is_recorded(batch.is_recorded());
  python_.set_busy_seconds(python_.busy_seconds() + batch.busy_seconds());
  python_.set_collate_seconds(python_.collate_seconds() + batch.collate_seconds());
  python_.set_queued_seconds(python_.queued_seconds() + batch.queued_seconds());
  python_.set_render_wait_seconds(python_.render_wait_seconds() + batch.render_wait_seconds());
  python_.set_asleep_seconds(python_.asleep_seconds() + batch.asleep_seconds());
  python_.set_render_seconds(python_.render_seconds() + batch.render_seconds());
}

bool StreamClient::has_failed() const {
  const std::lock_guard lock(mutex_);
  return error_ != nullptr;
}

void StreamClient::fail(std::exception_ptr error) {
  const std::lock_guard lock(mutex_);
  if (!error_) error_ = std::move(error);
  changed_.notify_all();
  outbox_->wake();
}

void StreamClient::run() {
  pthread_setname_np(pthread_self(), "stoker-feed");
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  try {
    while (!has_failed()) {
      const bool is_copying = stager_->pump();
      const bool has_news = report_usage(false);
      exchange(is_copying ? 400us : has_news ? kBetweenReports : 1000ms);
      park_if_idle();
    }
    report_usage(true);
    connection_->channel().flush();
  } catch (...) {
    fail(std::current_exception());
  }
  const std::lock_guard lock(mutex_);
  stager_->abandon(error_);
  has_ended_ = true;
  changed_.notify_all();
}

bool StreamClient::report_usage(bool at_once) {
  const std::lock_guard lock(mutex_);
  if (!stopwatch_.has_news() && queue_.size() == reported_batches_) return false;
  // A daemon that is stopped must not find a flood when it wakes.
  const bool is_due =
      Clock::now() - last_report_ >= kBetweenReports && connection_->channel().unsent_frames() == 0;
  if (!at_once && !is_due) return true;
  last_report_ = Clock::now();
  reported_batches_ = queue_.size();
  proto::ClientMessage message;
  proto::Usage& usage = *message.mutable_usage() = stopwatch_.take();
  const double copy_seconds = report_->stats().copy_seconds;
  usage.set_copy_seconds(copy_seconds - std::exchange(reported_copy_seconds_, copy_seconds));
  usage.set_own_samples(std::exchange(own_samples_, 0));
  *usage.mutable_python() = std::exchange(python_, {});
  usage.set_epoch_size(own_epoch_size_);
  usage.set_epoch(position_.epoch);
  usage.set_position(position_.consumed);
  usage.set_ready_batches(static_cast<int>(reported_batches_));
  connection_->channel().queue(message);
  return stopwatch_.has_news();
}

void StreamClient::exchange(std::chrono::microseconds longest_wait) {
  Channel& channel = connection_->channel();
  std::array<pollfd, 2> watches{{{connection_->socket(), POLLIN}, {outbox_->signal(), POLLIN}}};
  if (channel.unsent_frames() > 0) watches[0].events |= POLLOUT;
  const timespec limit{longest_wait / 1s, longest_wait % 1s / 1ns};
  ppoll(watches.data(), watches.size(), &limit, nullptr);

  if (watches[1].revents != 0) {
    for (auto& [message, attached] : outbox_->drain()) channel.queue(message, std::move(attached));
  }
  channel.flush();
  if (watches[0].revents == 0) return;
  const bool connected = channel.fill();
  for (proto::DaemonMessage message; channel.take(message);) {
    if (message.has_failure()) std::rethrow_exception(to_exception(message.failure()));
    accept(*message.mutable_ready());
  }
  if (!connected) connection_->fail_disconnected();
}

void StreamClient::accept(proto::Ready& ready) {
  Delivery delivery;
  if (ready.ring_bytes() > 0) {
    const Descriptor memory = connection_->channel().take_descriptor();
    ring_.reset();
    ring_ = std::make_shared<MappedRing>(memory.get(), ready.ring_bytes());
    stager_->admit(*ring_);
  }
  delivery.lease =
      std::make_shared<Lease>(ready.ticket(), outbox_, ring_, ready.slot_offset_bytes());
  for (const proto::Array& array : ready.arrays()) delivery.arrays.push_back(from_proto(array));

  const std::lock_guard lock(mutex_);
  if (!expected_ && ring_ && !ring_->pin) ring_.reset();
  if (ready.run() != run_) return;
  if (!ready.has_failure()) {
    if (!ring_ ||
        ready.slot_offset_bytes() + extent_bytes(delivery.arrays) > ring_->mapping->size_bytes()) {
      throw ServiceError("the daemon sent a batch that lies outside its ring");
    }
    stager_->receive(delivery);
  }
  delivery.ready = std::move(ready);
  queue_.push_back(std::move(delivery));
  changed_.notify_all();
}

void StreamClient::park_if_idle() {
  std::unique_lock lock(mutex_);
  if (!expected_ || *open_epochs_ > 0 || Clock::now() - last_use_ < kIdleBeforeParking) return;
  expected_.reset();
  ++run_;
  proto::ClientMessage message;
  // Unpinning it would wait for the GPU in the midst of another loader's training.
  const bool keeps_ring = ring_ && ring_->pin;
  message.mutable_park()->set_keep_ring(keeps_ring);
  outbox_->post(std::move(message));
  queue_.clear();
  lock.unlock();
  if (!keeps_ring) ring_.reset();
}

}  // namespace stoker
