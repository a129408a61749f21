#include "server/stream/stream.h"

#include "common/fail.h"
#include "common/text.h"

namespace stoker {
namespace {

constexpr int kMaxPrefetchFactor = 1024;
constexpr int kMaxStreams = 1024;

int checked_prefetch_factor(int factor) {
  if (factor < 1 || factor > kMaxPrefetchFactor) {
    fail<ConfigError>("prefetch_factor is {}, but must be from 1 to {}", factor,
                      kMaxPrefetchFactor);
  }
  return factor;
}

}  // namespace

Stream::Stream(Workshop& workshop, std::shared_ptr<const SamplePipeline> pipeline,
               std::optional<int> numa_node, Outlet outlet)
    : workshop_(workshop),
      pipeline_(std::move(pipeline)),
      outlet_(std::move(outlet)),
      slot_count_(ring_slots(checked_prefetch_factor(pipeline_->spec().prefetch_factor()))),
      numa_node_(numa_node),
      lane_(workshop.workers.new_lane(pipeline_->spec().threads(), numa_node)),
      last_shapes_(pipeline_->expected_shapes()) {
  const proto::Order& order = pipeline_->spec().order();
  if (order.kind() == proto::Order::WEIGHTED) check_weights(order, pipeline_->dataset().size());
  if (workshop.open_streams == kMaxStreams) {
    fail<ServiceError>("the daemon is at its limit of {} streams; close loaders that are done",
                       kMaxStreams);
  }
  if (pipeline_->borrows()) {
    borrower_ = std::make_shared<Borrower>(
        Borrower::Peers{workshop.loop, workshop.cluster, workshop.patience, workshop.counters},
        pipeline_->spec(), pipeline_->source().store());
  }
  ++workshop.open_streams;
}

Stream::~Stream() {
  drop_jobs();
  --workshop_.open_streams;
}

void Stream::seek(const proto::Seek& seek) {
  auto planner = std::make_shared<Planner>(workshop_, pipeline_, borrower_,
                                           Cursor{seek.epoch(), seek.consumed()}, seek.sampled(),
                                           [this] { advance(); });
  drop_jobs();
  planner_ = std::move(planner);
  epoch_size_ = planner_->epoch_size();
  run_ = seek.run();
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
  planner_.reset();
}

void Stream::advance() {
  try {
    while (!jobs_.empty() && jobs_.front()->state() == BatchJob::State::kDone) {
      deliver(*jobs_.front());
      jobs_.pop_front();
    }
    while (planner_ && jobs_.size() + tickets_.size() < slot_count_) {
      auto plan = planner_->next();
      if (!plan) break;
      jobs_.push_back(std::make_shared<BatchJob>(pipeline_, std::move(plan), last_shapes_));
    }
    for (const auto& job : jobs_) {
      if (job->state() == BatchJob::State::kWaiting) begin_round(job);
    }
  } catch (...) {
    drop_jobs();
    outlet_.abort(std::current_exception());
  }
}

void Stream::deliver(BatchJob& job) {
  proto::DaemonMessage message;
  proto::Ready& ready = *message.mutable_ready();
  ready.set_run(run_);
  ready.set_ticket(++last_ticket_);
  const auto& slot = tickets_[last_ticket_] = job.deliver(ready);
  proto::Totals cost = job.cost();
  cost.set_worker_seconds(workshop_.workers.take_time_spent(*lane_).count());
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
  outlet_.send(message, std::move(ring));
}

void Stream::begin_round(const std::shared_ptr<BatchJob>& job) {
  std::shared_ptr<const Slot> slot;
  // Rows that will be mixed take no slot yet, but a batch that cannot fit is refused before them.
  const Shapes& shapes = job->shapes() ? *job->shapes() : pipeline_->expected_shapes();
  if (are_known(shapes) && !has_ring_for(shapes, job->rows())) return;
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
  auto done = [&loop = workshop_.loop, then = EventLoop::Callback(end_round)]() mutable {
    loop.post(std::move(then));
  };
  workshop_.workers.submit(lane_, {.rows = job->rows(),
                                   .run = [job = job.get()](int row) { job->run_row(row); },
                                   .done = std::move(done)});
}

bool Stream::has_ring_for(const Shapes& shapes, int rows) {
  const std::size_t needed_bytes = extent_bytes(pipeline_->writer().layout(shapes, rows));
  if (ring_ && ring_->slot_bytes() >= needed_bytes) return true;
  if (making_ring_) return false;
  const proto::Pipeline& spec = pipeline_->spec();
  // A ring that was too small once gets room to spare, so that it is not replaced often.
  const bool sizes_vary =
      ring_ && (!are_known(pipeline_->expected_shapes()) || rows > spec.share().batch_size());
  // Where shapes were unknown, the rows are aside already.
  std::size_t aside_bytes = 0;
  if (!spec.mixers().empty() || spec.replicas() > 1) {
    for (const Shape& shape : pipeline_->expected_shapes())
      aside_bytes += rows * shape.size_bytes();
  }
  make_ring(sizes_vary ? needed_bytes + needed_bytes / 2 : needed_bytes, aside_bytes);
  return false;
}

void Stream::make_ring(std::size_t slot_bytes, std::size_t aside_bytes) {
  making_ring_ = true;
  ring_.reset();
  const auto ring = std::make_shared<std::shared_ptr<Ring>>();
  const auto make = [ring, slots = slot_count_, slot_bytes, aside_bytes, &numa = workshop_.numa,
                     node = numa_node_] {
    if (node) numa.bind_thread(*node);
    *ring = std::make_shared<Ring>(slots, slot_bytes, aside_bytes);
  };
  workshop_.loop.offload(make, [ring, weak = weak_from_this()](const std::exception_ptr& error) {
    const auto self = weak.lock();
    if (!self) return;
    self->making_ring_ = false;
    if (self->planner_) self->ring_ = *ring;
    for (const auto& job : self->jobs_) {
      if (error && job->state() == BatchJob::State::kWaiting) job->fail_with(error);
    }
    self->advance();
  });
}

void Stream::check_for_stall() {
  if (!jobs_.empty() && workshop_.workers.is_held_up(*lane_)) {
    gauges_.note_held_up(WorkerPool::kCheckInterval);
  }
}

void Stream::report(proto::StreamStatus& status) const {
  status.set_dataset(as_text(pipeline_->dataset().name()));
  status.set_rank(pipeline_->spec().share().rank());
  status.set_world_size(pipeline_->spec().share().world_size());
  status.set_threads(pipeline_->spec().threads());
  status.set_epoch_size(
      static_cast<double>(epoch_size_ > 0 ? epoch_size_ : pipeline_->dataset().size()));
  status.set_ring_bytes(ring_ ? static_cast<double>(ring_->size_bytes()) : 0);
  gauges_.report(slot_count_, status);
}

}  // namespace stoker
