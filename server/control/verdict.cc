#include "server/control/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "common/location.h"
#include "server/control/python_verdict.h"
#include "server/system/rolling_counters.h"

namespace stoker::control {
namespace {

/// Less waiting than this is not worth anyone's effort.
constexpr double kHarmlessShare = 0.05;
/// From here on, the trainer does so little that its demand cannot be told.
constexpr double kMaxMeasurableShare = 0.95;
constexpr double kSaturatedCopies = 0.8;
/// How much more than the others a node must wait to be the slow one.
constexpr double kOutlierShare = 0.15;
/// Of the last two seconds.
constexpr double kStalledSeconds = 0.75;
constexpr double kFullShare = 0.9;
constexpr const char* kCheckStorage = "Check that the dataset's file system answers on this node.";

proto::Verdict verdict(const char* cause, const std::string& finding, const std::string& remedy) {
  proto::Verdict result;
  result.set_cause(cause);
  result.set_finding(finding);
  result.set_remedy(remedy);
  return result;
}

double trainer_seconds(const proto::Totals& totals) {
  return totals.trainer_wait_seconds() + totals.trainer_step_seconds();
}

const proto::Totals& totals_for(const proto::Status& node, Period period) {
  return period == Period::kRecent ? node.flow().recent() : node.flow().totals();
}

bool is_active_of_late(const proto::Status& node) {
  return trainer_seconds(node.flow().recent()) > 0.5;
}

/// Only a batch tells what the wait for it was due to, and storage may keep that from coming.
bool is_stalled_by_storage(const proto::Status& node) {
  const auto is_stalled = [](const auto& stream) {
    return stream.stalled_seconds() >= kStalledSeconds;
  };
  return node.has_slow_call() && std::ranges::any_of(node.streams(), is_stalled);
}

/// A sentence with a space before it, or nothing.
std::string slow_call_of(const proto::Status& node) {
  if (!node.has_slow_call()) return "";
  const proto::SlowCall& call = node.slow_call();
  return call.is_pending()
             ? fmt::format(" Storage has not answered for {:.2f} s on {}", call.seconds(),
                           call.path())
             : fmt::format(" Storage took {:.2f} s on {}", call.seconds(), call.path());
}

/// A sentence with a space before it, or nothing. Later epochs would do `less` with a full cache.
std::string cache_remedy(const proto::Status& node, const char* less) {
  const auto is_limited = [](const auto& stream) { return stream.cache() != "auto"; };
  if (node.streams().empty() ? node.has_limited_cache()
                             : std::ranges::any_of(node.streams(), is_limited)) {
    return fmt::format(" Or set cache=\"auto\", with which later epochs {}.", less);
  }
  const proto::CacheStatus& cache = node.cache();
  const double held =
      cache.index_bytes() + cache.file_bytes() + cache.packed_bytes() + cache.pixel_bytes();
  const proto::Totals& recent = node.flow().recent();
  const auto is_filling = [](const auto& stream) { return stream.epoch() <= 1; };
  if (held < kFullShare * cache.capacity_bytes()) {
    if (std::ranges::none_of(node.streams(), is_filling)) return "";
    return fmt::format(" Or wait: the cache is still filling, and later epochs {}.", less);
  }
  const double loads = recent.pixel_hits() + recent.packed_hits() + recent.file_hits() +
                       recent.disk_hits() + recent.files_borrowed() + recent.files_read();
  if (recent.pixel_hits() > kFullShare * loads) return "";
  return fmt::format(" Or give the cache more memory (--cache-size), so that later epochs {}.",
                     less);
}

std::string disk_remedy(const proto::Status& node) {
  const proto::DiskCacheStatus& disk = node.disk_cache();
  if (!node.has_disk_cache()) return "Keep the files on the nodes' own disks with --disk-cache.";
  if (!disk.problem().empty())
    return fmt::format("Fix the disk cache, which stores nothing because {}.", disk.problem());
  if (disk.size_bytes() > kFullShare * disk.capacity_bytes())
    return "The disk cache is full: raise --disk-cache-size.";
  const proto::Totals& recent = node.flow().recent();
  if (recent.disk_hits() > recent.files_read()) return "Put the disk cache on a faster disk.";
  return "The disk cache has room, so later epochs read from there.";
}

std::string less_reading_remedy(const proto::Status& node) {
  return disk_remedy(node) + cache_remedy(node, "read less or nothing");
}

/// None if the waiting is not for HTTP or S3.
std::optional<proto::Verdict> blame_remote(const proto::Status& node, const std::string& waiting,
                                           Period period) {
  constexpr double kRecentSeconds = 10;
  // A busy link or server also delays the first byte, though an idle one varies several times over.
  constexpr double kQueuedTimes = 8;
  const proto::RemoteStatus& remote = node.remote();
  if (!node.has_remote() || (period == Period::kRecent && remote.idle_seconds() > kRecentSeconds) ||
      (node.has_slow_call() && !is_url(node.slow_call().path()))) {
    return std::nullopt;
  }
  const double latency = remote.latency_seconds();
  const double request = latency + remote.transfer_seconds();
  const std::string keep = less_reading_remedy(node);
  if (remote.retry_seconds() > request) {
    return verdict("storage",
                   fmt::format("The server's errors are the bottleneck: {}, while requests are "
                               "tried again. The last fault: {}.{}",
                               waiting, remote.last_fault(), slow_call_of(node)),
                   "Check the server, and its limit on requests. " + keep);
  }
  if (remote.transfer_seconds() > latency ||
      request > kQueuedTimes * std::max(remote.unloaded_latency_seconds(), 0.01)) {
    return verdict(
        "storage",
        fmt::format("The bandwidth to the server is the bottleneck: {}, while {:.1f} MB/s "
                    "arrive. A request takes {:.0f} ms, of which its transfer {:.0f}.",
                    waiting, remote.bytes_per_second() / 1e6, 1e3 * request,
                    1e3 * remote.transfer_seconds()),
        "Use a faster link or server, or smaller files. " + keep);
  }
  return verdict(
      "storage",
      fmt::format("The server's latency is the bottleneck: {}. A request waits {:.0f} ms "
                  "for its first byte, and takes only {:.0f} more.",
                  waiting, 1e3 * latency, 1e3 * remote.transfer_seconds()),
      "Use a server nearer to the nodes, or tar shards, which are fetched in large "
      "pieces while they are indexed. " +
          keep);
}

proto::Verdict blame_storage(const proto::Status& node, const std::string& waiting, Period period) {
  constexpr double kHungSeconds = 5;
  const bool is_hung = node.slow_call().is_pending() && node.slow_call().seconds() > kHungSeconds;
  const bool is_retrying = node.remote().retry_seconds() > node.remote().latency_seconds();
  if (auto remote = !is_hung || is_retrying ? blame_remote(node, waiting, period) : std::nullopt)
    return *remote;
  return verdict("storage",
                 fmt::format("Storage is the bottleneck: {}, while files are read.{}", waiting,
                             slow_call_of(node)),
                 is_hung ? kCheckStorage : less_reading_remedy(node));
}

std::string more_cores_remedy(const proto::Status& node) {
  const auto is_limited = [&](const auto& stream) {
    return stream.threads() > 0 && stream.threads() < node.threads();
  };
  if (std::ranges::any_of(node.streams(), is_limited)) return "Raise the loader's threads=.";
  if (node.threads() < node.usable_cpus()) {
    return fmt::format("The daemon has {} worker(s) on {} usable CPUs: raise its --threads.",
                       node.threads(), node.usable_cpus());
  }
  return "Ask for more cores (srun's --cpus-per-task)." +
         cache_remedy(node, "decode less or nothing");
}

proto::Verdict blame_decoding(const proto::Status& node, const proto::Totals& totals,
                              const std::string& waiting) {
  const double share = system::waiting_share(totals);
  const double cores = totals.cpu_seconds() / std::max(totals.active_seconds(), 1e-3);
  const double known_share = std::min(share, kMaxMeasurableShare);
  const int more =
      std::max(1, static_cast<int>(std::ceil(cores * known_share / (1 - known_share))));
  auto result = verdict(
      "decoding",
      fmt::format("Decoding is the bottleneck: {}. It has {:.1f} cores, and {} {} more would end "
                  "the wait.",
                  waiting, cores, share > kMaxMeasurableShare ? "well over" : "about", more),
      more_cores_remedy(node));
  result.set_more_cores(more);
  return result;
}

proto::Verdict blame_loader(const proto::Status& node, Period period) {
  const proto::Totals& totals = totals_for(node, period);
  const std::string waiting =
      fmt::format("trainers wait {:.0f}% of the time", 100 * system::waiting_share(totals));
  const double worst =
      std::max({totals.blamed_on_decoding(), totals.blamed_on_storage(), totals.blamed_on_peers(),
                totals.blamed_on_latency(), totals.blamed_on_python()});
  if (totals.hand_over_seconds() > totals.trainer_wait_seconds() / 2) {
    return verdict(
        "copy", fmt::format("The copy is the bottleneck: {} for batches that are ready.", waiting),
        "A trainer that keeps earlier batches gets copies: let go of them, or raise "
        "prefetch_factor. On a GPU, see that stats()[\"pinned\"] is true.");
  }
  if (worst == 0) return verdict("idle", "The first batch is still being made.", "");
  if (worst == totals.blamed_on_python()) return blame_python(node, totals, waiting);
  if (worst == totals.blamed_on_peers()) {
    return verdict(
        "network",
        fmt::format("The network is the bottleneck: {}, while other nodes' files arrive.", waiting),
        "Have MPI use the fast interconnect, or use shuffle=\"node\", which needs no traffic.");
  }
  if (worst == totals.blamed_on_storage()) return blame_storage(node, waiting, period);
  if (worst == totals.blamed_on_latency()) {
    return verdict(
        "copy",
        fmt::format("Passing batches on is the bottleneck: {}, yet the workers are "
                    "mostly idle.",
                    waiting),
        "Raise batch_size or prefetch_factor, and let go of batches that are done with.");
  }
  return blame_decoding(node, totals, waiting);
}

proto::Verdict find_bottleneck(const proto::Status& node, Period period) {
  if (node.state() == "stuck") {
    return verdict("storage", "A worker has been on one sample for over 10 s." + slow_call_of(node),
                   kCheckStorage);
  }
  if (period == Period::kRecent && is_stalled_by_storage(node)) {
    return blame_storage(node, "a loader stands still", period);
  }
  if (!is_active_of_late(node) && node.slow_call().is_pending() && node.slow_call().seconds() > 1) {
    return blame_storage(node, "no trainer has a batch", period);
  }
  if (!is_active_of_late(node)) period = Period::kWholeRun;
  const proto::Totals& totals = totals_for(node, period);
  if (trainer_seconds(totals) == 0) return verdict("idle", "No trainer has taken batches yet.", "");
  if (const double busy = totals.copy_seconds() / trainer_seconds(totals);
      busy > kSaturatedCopies) {
    return verdict(
        "copy",
        fmt::format("The copy to the GPU is the bottleneck: it runs {:.0f}% of the time.",
                    100 * std::min(busy, 1.0)),
        "See that stats()[\"pinned\"] is true, and bind each trainer to its GPU's NUMA "
        "node. Smaller images copy faster.");
  }
  if (system::waiting_share(totals) >= kHarmlessShare) return blame_loader(node, period);
  return verdict("trainer",
                 fmt::format("The trainer is the bottleneck, as it should be: it waits for batches "
                             "{:.1f}% of the time.",
                             100 * system::waiting_share(totals)),
                 "If the GPU still idles, profile the training step.");
}

}  // namespace

proto::Verdict judge_node(const proto::Status& node, Period period) {
  proto::Verdict found = find_bottleneck(node, period);
  if (!is_active_of_late(node)) period = Period::kWholeRun;
  *found.mutable_finding() += describe_python(node, totals_for(node, period));
  return found;
}

proto::Verdict judge_job(const google::protobuf::RepeatedPtrField<proto::Status>& nodes,
                         Period period) {
  const auto name = [](const proto::Status& node) {
    return fmt::format("{} (daemon {})", node.host(), node.rank());
  };
  const auto is_stalled = [&](const proto::Status& node) {
    return period == Period::kRecent && is_stalled_by_storage(node);
  };
  const auto is_at_work = [&](const proto::Status& node) {
    return is_active_of_late(node) || is_stalled(node);
  };
  // Nodes that stand at a barrier meanwhile are not compared with one that works.
  if (std::ranges::none_of(nodes, is_at_work)) period = Period::kWholeRun;
  std::vector<const proto::Status*> active;
  for (const proto::Status& node : nodes) {
    if (node.state() == "silent") {
      return verdict("slow_node", name(node) + " does not answer.",
                     "Look at that node, or leave it out with sbatch's --exclude.");
    }
    if (node.state() == "stuck") {
      proto::Verdict stuck = judge_node(node, period);
      stuck.set_finding(name(node) + " is stuck. " + stuck.finding());
      return stuck;
    }
    const bool has_worked = trainer_seconds(node.flow().totals()) > 0;
    if (period == Period::kRecent ? is_at_work(node) : has_worked) active.push_back(&node);
  }
  if (active.empty()) return judge_node(nodes[0], period);

  const auto share = [&](const proto::Status* node) {
    // Above all others, which may wait all the time too.
    return is_stalled(*node) ? 1.01 : system::waiting_share(totals_for(*node, period));
  };
  std::ranges::sort(active, {}, share);
  const proto::Status* worst = active.back();
  const double usual = share(active[(active.size() - 1) / 2]);
  proto::Verdict own = judge_node(*worst, period);
  if (share(worst) < std::max(usual + kOutlierShare, 2 * usual)) return own;
  own.set_cause("slow_node");
  own.set_finding(
      fmt::format("One slow node holds the job up: {}. The others wait {:.0f}%. There: {}",
                  name(*worst), 100 * usual, own.finding()));
  own.set_remedy(own.remedy() + " If the node is at fault, leave it out with sbatch's --exclude.");
  return own;
}

}  // namespace stoker::control
