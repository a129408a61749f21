#include "server/stream/gauges.h"

#include <algorithm>

#include "common/text.h"

namespace stoker::stream {
namespace {

constexpr std::size_t kKeptWaits = 1024;
constexpr std::chrono::seconds kStallWindow{2};

double seconds(system::SampleStats::Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

/// A client's figures go into the whole node's totals.
double plausible(double given_seconds) {
  return given_seconds > 0 ? std::min(given_seconds, 1e6) : 0;
}

}  // namespace

void book(const system::SampleStats& stats, proto::Totals& totals) {
  switch (stats.origin) {
    case system::Origin::kMemory:
    case system::Origin::kCachedPixels:
      totals.set_pixel_hits(totals.pixel_hits() + 1);
      break;
    case system::Origin::kCachedPacked:
      totals.set_packed_hits(totals.packed_hits() + 1);
      break;
    case system::Origin::kCachedFile:
      totals.set_file_hits(totals.file_hits() + 1);
      break;
    case system::Origin::kDisk:
      totals.set_disk_hits(totals.disk_hits() + 1);
      break;
    case system::Origin::kPeer:
      totals.set_files_borrowed(totals.files_borrowed() + 1);
      break;
    case system::Origin::kStorage:
      totals.set_files_read(totals.files_read() + 1);
      break;
  }
  if (stats.origin != system::Origin::kMemory) {
    totals.set_index_hits(totals.index_hits() + (stats.had_index ? 1 : 0));
    totals.set_peer_bytes(totals.peer_bytes() + stats.peer_bytes);
    totals.set_storage_wait_seconds(totals.storage_wait_seconds() + seconds(stats.storage_wait));
    totals.set_peer_wait_seconds(totals.peer_wait_seconds() + seconds(stats.peer_wait));
  }
  if (!stats.is_timed) return;
  const auto scaled = [](auto time) { return kRowsPerTimedRow * std::max(seconds(time), 0.0); };
  totals.set_read_seconds(totals.read_seconds() + scaled(stats[system::Stage::kRead] -
                                                         stats.storage_wait - stats.peer_wait));
  totals.set_decode_seconds(totals.decode_seconds() + scaled(stats[system::Stage::kDecode]));
  totals.set_augment_seconds(totals.augment_seconds() + scaled(stats[system::Stage::kAugment]));
  totals.set_finish_seconds(totals.finish_seconds() + scaled(stats[system::Stage::kFinish]));
}

StreamGauges::StreamGauges(NodeGauges& node, int max_workers, const std::string& python_step)
    : node_(node),
      id_(node.next_stream_id()),
      max_workers_(max_workers),
      python_step_(as_text(python_step)) {
  if (python_step_.empty()) return;
  node.python_step = python_step_;
  node.is_python_recorded = false;
}

void StreamGauges::note_batch(const proto::Ready& ready, std::size_t size_bytes,
                              proto::Totals cost) {
  const bool failed_on_damage = ready.failure().kind() == proto::Failure::SAMPLE;
  if (failed_on_damage) last_damage_ = ready.failure().message();
  if (!ready.skipped().empty()) last_damage_ = ready.skipped().rbegin()->message();
  cost.set_damaged_samples(ready.skipped_size() + (failed_on_damage ? 1 : 0));
  // A Python dataset's are counted as its trainer tells of them.
  const bool counts = python_step_.empty();
  cost.set_samples(counts ? ready.indices_size() : 0);
  cost.set_bytes(static_cast<double>(size_bytes));
  cost.set_batches(counts && !ready.has_failure() ? 1 : 0);
  if (!counts) cost.set_python_daemon_seconds(cost.worker_seconds());
  counters_.add(cost);
  node_.note_batch(cost);
}

void StreamGauges::note_usage(const proto::Usage& usage) {
  proto::Totals more;
  more.set_trainer_wait_seconds(plausible(usage.wait_seconds()));
  more.set_hand_over_seconds(plausible(usage.hand_over_seconds()));
  more.set_trainer_step_seconds(plausible(usage.step_seconds()));
  more.set_copy_seconds(plausible(usage.copy_seconds()));
  if (!python_step_.empty()) note_python(usage, more);
  counters_.add(more);
  node_.note_trainer(id_, more, max_workers_);

  epoch_ = usage.epoch();
  position_ = usage.position();
  ready_batches_ = usage.ready_batches();
  for (const float wait : usage.waits()) {
    waits_.push_back(static_cast<float>(plausible(wait)));
    if (waits_.size() > kKeptWaits) waits_.pop_front();
  }
}

void StreamGauges::note_python(const proto::Usage& usage, proto::Totals& more) {
  const proto::PythonUsage& python = usage.python();
  if (python.busy_seconds() > 0) {
    python_workers_ = std::max(python.workers(), 0);
    is_recorded_ = node_.is_python_recorded = python.is_recorded();
    node_.python_step = python_step_;
  }
  const double wait = more.trainer_wait_seconds();
  more.set_blamed_on_python(
      std::max(wait - more.hand_over_seconds() - plausible(python.daemon_wait_seconds()), 0.0));
  more.set_samples(static_cast<double>(std::max<std::int64_t>(usage.own_samples(), 0)));
  more.set_batches(usage.waits_size());
  more.set_python_samples(more.samples());
  more.set_python_daemon_seconds(plausible(python.render_seconds()));
  more.set_python_worker_seconds(python_workers_ * (wait + more.trainer_step_seconds()));

  const double busy = plausible(python.busy_seconds());
  if (busy == 0) return;
  more.set_python_busy_seconds(busy);
  more.set_python_queued_seconds(plausible(python.queued_seconds()));
  more.set_python_asleep_seconds(plausible(python.asleep_seconds()));
  const double own =
      std::max(busy - more.python_queued_seconds() - plausible(python.render_wait_seconds()), 0.0);
  more.set_python_collate_seconds(own * std::min(plausible(python.collate_seconds()) / busy, 1.0));
  more.set_python_dataset_seconds(own - more.python_collate_seconds());
}

void StreamGauges::note_held_up(std::chrono::milliseconds time) {
  if (ready_batches_ > 0) return;
  const auto now = NodeGauges::Clock::now();
  stalls_.emplace_back(now, time);
  while (now - stalls_.front().first > kStallWindow) stalls_.pop_front();
}

void StreamGauges::report(std::size_t slots, proto::StreamStatus& status) const {
  status.set_id(id_);
  status.set_python_step(python_step_);
  status.set_execution(python_step_.empty() ? "native" : is_recorded_ ? "recorded" : "python");
  status.set_epoch(static_cast<double>(epoch_));
  status.set_position(static_cast<double>(position_));
  status.set_ring_fill(ready_batches_ / static_cast<double>(slots));
  status.set_last_damage(as_text(last_damage_));
  *status.mutable_flow() = counters_.flow();
  for (const auto now = NodeGauges::Clock::now(); const auto& [end, time] : stalls_) {
    if (now - end > kStallWindow) continue;
    status.set_stalled_seconds(status.stalled_seconds() + seconds(time));
  }
  if (waits_.empty()) return;
  std::vector<float> waits(waits_.begin(), waits_.end());
  const auto percentile = [&](std::size_t percent) {
    const auto at = waits.begin() + static_cast<std::ptrdiff_t>(waits.size() * percent / 100);
    std::ranges::nth_element(waits, at);
    return *at;
  };
  status.set_wait_p50_seconds(percentile(50));
  status.set_wait_p90_seconds(percentile(90));
  status.set_wait_p99_seconds(percentile(99));
}

}  // namespace stoker::stream
