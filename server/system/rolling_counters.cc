#include "server/system/rolling_counters.h"

#include <algorithm>

namespace stoker::system {
namespace {

using namespace std::chrono_literals;

constexpr auto kWindow = 10s;
constexpr auto kResolution = 100ms;

}  // namespace

void accumulate(proto::Totals& sum, const proto::Totals& other, double sign) {
  const auto* fields = proto::Totals::descriptor();
  const auto* access = proto::Totals::GetReflection();
  for (int i = 0; i < fields->field_count(); ++i) {
    const auto* field = fields->field(i);
    if (const double value = access->GetDouble(other, field); value != 0) {
      access->SetDouble(&sum, field, access->GetDouble(sum, field) + sign * value);
    }
  }
}

double waiting_share(const proto::Totals& totals) {
  const double all = totals.trainer_wait_seconds() + totals.trainer_step_seconds();
  if (all <= 0) return 0;
  const double active = totals.active_seconds();
  return std::max(totals.trainer_wait_seconds() / all,
                  active > 0 ? std::min(totals.longest_wait_seconds() / active, 1.0) : 0);
}

void RollingCounters::add(const proto::Totals& more, Clock::time_point now) {
  // After a long rest, a rate is again of the time since the work began.
  if (history_.empty() || now - history_.back().time > 6 * kWindow) first_ = now;
  if (history_.empty() || now - history_.back().time >= kResolution) {
    history_.push_back({now, totals_});
    while (now - history_.front().time > kWindow) history_.pop_front();
  }
  accumulate(totals_, more);
}

proto::Flow RollingCounters::flow(Clock::time_point now) const {
  proto::Flow flow;
  *flow.mutable_totals() = totals_;
  proto::Totals& recent = *flow.mutable_recent();
  const auto since = std::ranges::lower_bound(history_, now - kWindow, {}, &Snapshot::time);
  if (since == history_.end()) return flow;
  recent = totals_;
  accumulate(recent, since->totals, -1);
  const std::chrono::duration<double> span = std::clamp<Clock::duration>(now - first_, 1s, kWindow);
  flow.set_samples_per_second(recent.samples() / span.count());
  flow.set_bytes_per_second(recent.bytes() / span.count());
  flow.set_waiting_share(waiting_share(recent));
  return flow;
}

}  // namespace stoker::system
