#include "server/stream/node_gauges.h"

#include <algorithm>
#include <ctime>
#include <utility>

namespace stoker::stream {
namespace {

/// Long beside the time between two reports of a trainer.
constexpr std::chrono::seconds kRound{3};
/// Workers that are busy for less of the time than this are not too few.
constexpr double kBusyShare = 0.4;

}  // namespace

void NodeGauges::note_batch(const proto::Totals& cost, Clock::time_point now) {
  counters_.add(cost, now);
  system::accumulate(round_.totals, cost);
  // Only a batch ends a round, since only a batch tells what the wait for it was due to.
  if (now - round_.began < kRound) return;
  counters_.add(blame(), now);
  round_ = {now};
}

void NodeGauges::note_trainer(int stream, proto::Totals spent, int max_workers,
                              Clock::time_point now) {
  const double active = spent.trainer_wait_seconds() + spent.trainer_step_seconds();
  const std::chrono::duration<double> passed = now - last_activity_;
  if (active > 0 && passed.count() > 0) {
    last_activity_ = now;
    const double cpu_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
    const double cpu_used = cpu_seconds - std::exchange(cpu_seconds_then_, cpu_seconds);
    spent.set_active_seconds(std::min(active, passed.count()));
    spent.set_cpu_seconds(cpu_used * spent.active_seconds() / passed.count());
  }
  const double own_wait = round_.waits[stream] += spent.trainer_wait_seconds();
  spent.set_longest_wait_seconds(std::max(own_wait - round_.totals.longest_wait_seconds(), 0.0));
  round_.max_workers[stream] = max_workers > 0 ? max_workers : workers_;
  counters_.add(spent, now);
  system::accumulate(round_.totals, spent);
}

proto::Totals NodeGauges::blame() const {
  const proto::Totals& round = round_.totals;
  const double wait = std::max(
      round.trainer_wait_seconds() - round.hand_over_seconds() - round.blamed_on_python(), 0.0);
  const double blocked = round.storage_wait_seconds() + round.peer_wait_seconds();
  const double busy = std::max(round.worker_seconds(), blocked);
  int allowed = 0;
  for (const auto& [stream, count] : round_.max_workers)
    allowed = std::min(allowed + count, workers_);

  proto::Totals blamed;
  if (busy == 0) return blamed;
  if (busy < kBusyShare * allowed * round.active_seconds() && blocked < busy / 2) {
    blamed.set_blamed_on_latency(wait);
    return blamed;
  }
  blamed.set_blamed_on_storage(wait * round.storage_wait_seconds() / busy);
  blamed.set_blamed_on_peers(wait * round.peer_wait_seconds() / busy);
  blamed.set_blamed_on_decoding(wait * (busy - blocked) / busy);
  return blamed;
}

proto::Flow NodeGauges::flow(Clock::time_point now) const {
  proto::Flow flow = counters_.flow(now);
  const proto::Totals so_far = blame();
  system::accumulate(*flow.mutable_totals(), so_far);
  if (flow.recent().trainer_wait_seconds() > 0) system::accumulate(*flow.mutable_recent(), so_far);
  return flow;
}

}  // namespace stoker::stream
