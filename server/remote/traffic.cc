#include "server/remote/traffic.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "common/text.h"
#include "proto/status.pb.h"

namespace stoker::remote {
namespace {

struct Traffic {
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t kRecentRequests = 1024;

  struct Entry {
    Clock::time_point ended;
    double size_bytes = 0;
    Seconds until_first_byte{};
    Seconds after_first_byte{};
    Seconds lost{};
  };

  /// Never destroyed, since a thread that is stuck in storage may outlive main().
  static Traffic& get() {
    static auto* const traffic = new Traffic;
    return *traffic;
  }

  void add(const Entry& entry) {
    recent.push_back(entry);
    if (recent.size() > kRecentRequests) recent.pop_front();
  }

  std::mutex mutex;
  proto::RemoteStatus totals;
  std::deque<Entry> recent;
};

}  // namespace

void note_response(const Response& response) {
  Traffic& traffic = Traffic::get();
  const auto size_bytes = static_cast<double>(response.range_bytes + response.body.size());
  const std::lock_guard lock(traffic.mutex);
  proto::RemoteStatus& totals = traffic.totals;
  totals.set_requests(totals.requests() + 1);
  totals.set_bytes(totals.bytes() + size_bytes);
  if (!response.is_success()) return;
  if (response.was_first) totals.set_unloaded_latency_seconds(response.until_first_byte.count());
  traffic.add(
      {Traffic::Clock::now(), size_bytes, response.until_first_byte, response.after_first_byte});
}

void note_retry(Seconds lost, const std::string& cause) {
  Traffic& traffic = Traffic::get();
  const std::lock_guard lock(traffic.mutex);
  traffic.totals.set_retries(traffic.totals.retries() + 1);
  traffic.totals.set_last_fault(as_text(cause));
  traffic.add({.ended = Traffic::Clock::now(), .lost = lost});
}

bool report_traffic(proto::RemoteStatus& status) {
  Traffic& traffic = Traffic::get();
  const std::lock_guard lock(traffic.mutex);
  status = traffic.totals;
  if (traffic.recent.empty()) return status.requests() > 0;
  Traffic::Entry sum;
  auto began = Traffic::Clock::time_point::max();
  double answers = 0;
  for (const Traffic::Entry& entry : traffic.recent) {
    sum.size_bytes += entry.size_bytes;
    sum.until_first_byte += entry.until_first_byte;
    sum.after_first_byte += entry.after_first_byte;
    sum.lost += entry.lost;
    answers += entry.lost == Seconds() ? 1 : 0;
    began = std::min(began, entry.ended - std::chrono::duration_cast<Traffic::Clock::duration>(
                                              entry.until_first_byte + entry.after_first_byte));
  }
  answers = std::max(answers, 1.0);
  const auto ended = traffic.recent.back().ended;
  status.set_latency_seconds(sum.until_first_byte.count() / answers);
  status.set_transfer_seconds(sum.after_first_byte.count() / answers);
  status.set_retry_seconds(sum.lost.count() / answers);
  status.set_bytes_per_second(sum.size_bytes / std::max(Seconds(ended - began).count(), 1e-3));
  status.set_idle_seconds(Seconds(Traffic::Clock::now() - ended).count());
  return true;
}

}  // namespace stoker::remote
