#include "server/stream/stream.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/erase.hpp>

#include "common/fail.h"
#include "common/text.h"

namespace stoker::stream {
namespace {

constexpr int kMaxPrefetchFactor = 1024;

int checked_prefetch_factor(int factor) {
  if (factor < 1 || factor > kMaxPrefetchFactor) {
    fail<ConfigError>("prefetch_factor is {}, but must be from 1 to {}", factor,
                      kMaxPrefetchFactor);
  }
  return factor;
}

std::string name_of(proto::CacheLevel level) {
  return boost::to_lower_copy(
      boost::erase_first_copy(std::string(proto::CacheLevel_Name(level)), "CACHE_"));
}

/// Sizes that are not known in advance are mostly those of the last batch.
const Shapes& guess_shapes(const Shapes& expected, const Shapes& last) {
  const bool are_alike = std::ranges::equal(expected, last, {}, &Shape::channels, &Shape::channels);
  return are_known(expected) || !are_alike ? expected : last;
}

/// 0 while its sizes are unknown.
std::size_t slot_bytes_for(const BatchJob& job) {
  const Shapes& shapes = job.shapes() ? *job.shapes() : job.writer().expected_shapes();
  return are_known(shapes)
             ? std::max<std::size_t>(extent_bytes(job.writer().layout(shapes, job.rows())), 1)
             : 0;
}

}  // namespace

Stream::Stream(system::EventLoop& loop, WorkerPool& workers, NodeGauges& node,
               const proto::Pipeline& spec, std::string dataset_name, std::int64_t dataset_size,
               std::optional<int> numa_node, Callbacks client)
    : loop_(loop),
      workers_(workers),
      client_(std::move(client)),
      slot_count_(ring_slots(checked_prefetch_factor(spec.prefetch_factor()))),
      batch_size_(spec.share().batch_size()),
      has_replicas_(spec.replicas() > 1),
      numa_node_(numa_node),
      queue_(workers.new_queue(spec.threads(), numa_node)),
      gauges_(node, spec.threads(), spec.dataset().python().step()) {
  status_.set_dataset(as_text(std::move(dataset_name)));
  // With a sampler in the trainer, the share is always the whole, and only the salt has the rank.
  const bool is_sampled = spec.order().kind() == proto::Order::SENT;
  status_.set_rank(is_sampled ? static_cast<int>(spec.augment_salt()) : spec.share().rank());
  status_.set_world_size(spec.share().world_size());
  status_.set_threads(spec.threads());
  status_.set_cache(name_of(spec.cache()));
  if (spec.cache() != proto::CACHE_AUTO) node.has_limited_cache = true;
  set_epoch_size(dataset_size);
}

void Stream::note_usage(const proto::Usage& usage) {
  if (usage.own_samples() > 0) set_epoch_size(usage.epoch_size());
  gauges_.note_usage(usage);
}

void Stream::set_trainer(int pid, const std::string& program) {
  constexpr std::size_t kMaxNameBytes = 256;
  status_.set_pid(pid);
  status_.set_program(as_text(program.substr(0, kMaxNameBytes)));
}

Stream::~Stream() { drop_jobs(); }

void Stream::start(std::uint64_t run, std::shared_ptr<BatchSource> source) {
  drop_jobs();
  source_ = std::move(source);
  source_->on_progress = [this] { advance(); };
  run_ = run;
  advance();
}

void Stream::park(bool keeps_ring) {
  drop_jobs();
  if (!keeps_ring) ring_.reset();
}

void Stream::release(const proto::Release& release) {
  const auto ticket = tickets_.find(release.ticket());
  if (ticket == tickets_.end()) {
    fail<ServiceError>("the client released ticket {}, which it does not hold", release.ticket());
  }
  if (release.retire() && ticket->second && ticket->second->ring == ring_) ring_.reset();
  tickets_.erase(ticket);
  advance();
}

void Stream::drop_jobs() {
  for (const auto& job : jobs_) job->cancel();
  jobs_.clear();
  source_.reset();
}

void Stream::advance() {
  try {
    while (!jobs_.empty() && jobs_.front()->state() == BatchJob::State::kDone) {
      deliver(*jobs_.front());
      jobs_.pop_front();
    }
    while (source_ && jobs_.size() + tickets_.size() < slot_count_) {
      auto next = source_->next();
      if (!next) break;
      const Shapes guess = guess_shapes(next->writer->expected_shapes(), last_shapes_);
      // A trainer holds two batches at most, unless it is behind.
      const bool has_time_to_spare =
          jobs_.empty() && tickets_.size() >= std::min<std::size_t>(3, slot_count_ - 1);
      jobs_.push_back(std::make_shared<BatchJob>(std::move(*next), guess, has_time_to_spare));
    }
    for (const auto& job : jobs_) {
      if (job->state() == BatchJob::State::kWaiting) begin_round(job);
    }
  } catch (...) {
    drop_jobs();
    client_.abort(std::current_exception());
  }
}

void Stream::deliver(BatchJob& job) {
  proto::DaemonMessage message;
  proto::Ready& ready = *message.mutable_ready();
  ready.set_run(run_);
  ready.set_ticket(++last_ticket_);
  const auto& slot = tickets_[last_ticket_] = job.deliver(ready);
  proto::Totals cost = job.cost();
  cost.set_worker_seconds(workers_.take_time_spent(*queue_).count());
  ready.set_worker_seconds(cost.worker_seconds());
  gauges_.note_batch(ready, job.size_bytes(), std::move(cost));
  Descriptor ring;
  if (slot) {
    last_shapes_ = job.shapes().value_or(last_shapes_);
    if (announced_ring_.lock() != slot->ring) {
      announced_ring_ = slot->ring;
      ring = slot->ring->share();
      ready.set_ring_bytes(slot->ring->size_bytes());
    }
  }
  client_.send(message, std::move(ring));
}

void Stream::begin_round(const std::shared_ptr<BatchJob>& job) {
  std::shared_ptr<const Slot> slot;
  // Rows that will be mixed take no slot yet, but a batch that cannot fit is refused before them.
  if (!has_ring_for(*job)) return;
  if (job->shapes()) {
    slot = ring_->take_slot();
    // A cancelled job still holds one, and will call advance() when it ends.
    if (!slot) return;
  }
  job->begin_round(std::move(slot));
  const auto end_round = [job, weak = weak_from_this()] {
    job->end_round();
    if (const auto self = weak.lock()) self->advance();
  };
  // The worker hands over its only reference, so a dropped job's slot is free when the loop looks.
  auto done = [&loop = loop_, then = system::EventLoop::Callback(end_round)]() mutable {
    loop.post(std::move(then));
  };
  workers_.submit(queue_, {.rows = job->rows(),
                           .run = [job = job.get()](int row) { job->run_row(row); },
                           .done = std::move(done)});
}

bool Stream::has_ring_for(const BatchJob& job) {
  const BatchWriter& writer = job.writer();
  const int rows = job.rows();
  const std::size_t needed_bytes = slot_bytes_for(job);
  if (needed_bytes <= (ring_ ? ring_->slot_bytes() : 0)) return true;
  if (making_ring_) return false;
  // A ring that was too small once gets room to spare, so that it is not replaced often.
  const bool sizes_vary = ring_ && (!are_known(writer.expected_shapes()) ||
                                    writer.expected_shapes().empty() || rows > batch_size_);
  // Where shapes were unknown, the rows are aside already.
  std::size_t aside_bytes = 0;
  if (writer.needs_all_rows() || has_replicas_) {
    for (const Shape& shape : writer.expected_shapes()) aside_bytes += rows * shape.size_bytes();
  }
  make_ring(needed_bytes, sizes_vary ? needed_bytes + needed_bytes / 2 : needed_bytes, aside_bytes);
  return false;
}

void Stream::make_ring(std::size_t needed_bytes, std::size_t slot_bytes, std::size_t aside_bytes) {
  making_ring_ = true;
  ring_.reset();
  const auto ring = std::make_shared<std::shared_ptr<Ring>>();
  const auto make = [ring, slots = slot_count_, slot_bytes, aside_bytes, &numa = workers_.numa(),
                     node = numa_node_] {
    if (node) numa.bind_thread(*node);
    *ring = std::make_shared<Ring>(slots, slot_bytes, aside_bytes);
  };
  loop_.offload(make,
                [ring, needed_bytes, weak = weak_from_this()](const std::exception_ptr& error) {
                  const auto self = weak.lock();
                  if (!self) return;
                  self->making_ring_ = false;
                  if (self->source_) self->ring_ = *ring;
                  for (const auto& job : self->jobs_) {
                    const bool is_waiting = job->state() == BatchJob::State::kWaiting;
                    if (error && is_waiting && slot_bytes_for(*job) >= needed_bytes)
                      job->fail_with(error);
                  }
                  self->advance();
                });
}

void Stream::check_for_stall() {
  if (!jobs_.empty() && workers_.is_held_up(*queue_)) {
    gauges_.note_held_up(WorkerPool::kCheckInterval);
  }
}

void Stream::report(proto::StreamStatus& status) const {
  status = status_;
  status.set_ring_bytes(ring_ ? static_cast<double>(ring_->size_bytes()) : 0);
  gauges_.report(slot_count_, status);
}

}  // namespace stoker::stream
