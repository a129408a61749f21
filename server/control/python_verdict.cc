#include "server/control/python_verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "server/system/rolling_counters.h"

namespace stoker::control {
namespace {

/// Shares of the workers' busy time.
constexpr double kMostlyAsleep = 0.5;
constexpr double kShortOfCores = 0.25;
/// Of all their time.
constexpr double kMostlyIdle = 0.5;
/// The advice at most quadruples the workers, since the next limit is not known.
constexpr double kMostGrowth = 4;

std::string less_python_remedy(const proto::Status& node, const proto::Totals& totals) {
  if (totals.python_collate_seconds() > totals.python_dataset_seconds()) {
    return "Most of the time is in collate_fn: move its arithmetic to the GPU.";
  }
  return node.is_python_recorded() ? "loader.explain() names the calls that keep work in Python."
                                   : "loader.explain() tells why the daemon does none of the work.";
}

}  // namespace

proto::Verdict blame_python(const proto::Status& node, const proto::Totals& totals,
                            const std::string& waiting) {
  const auto found = [&](const std::string& detail, const std::string& remedy) {
    proto::Verdict verdict;
    verdict.set_cause("python");
    verdict.set_finding(fmt::format("Python is the bottleneck: {}{}.", waiting, detail));
    verdict.set_remedy(remedy);
    return verdict;
  };
  const double busy = totals.python_busy_seconds();
  if (busy == 0) return found(", and no batch has come of late", "See whether the dataset hangs.");
  if (totals.python_worker_seconds() == 0) {
    return found(", while the dataset runs in the trainer itself",
                 fmt::format("Set num_workers, up to the node's {} CPU(s).", node.usable_cpus()));
  }
  const double queued = totals.python_queued_seconds() / busy;
  // Workers that lack a core while they make a batch lack one between batches too.
  if (busy < kMostlyIdle * totals.python_worker_seconds() && queued <= kShortOfCores) {
    return found(", yet the workers are mostly starting up or passing batches on",
                 "Raise batch_size, and return few and small objects. If the workers restart with "
                 "each epoch, set persistent_workers=True.");
  }
  const double workers = totals.python_worker_seconds() / std::max(totals.active_seconds(), 1e-3);
  const double growth = 1 / std::max(1 - system::waiting_share(totals), 1 / kMostGrowth);
  const double wanted = std::max(std::ceil(workers * growth), std::round(workers) + 1);
  if (const double asleep = totals.python_asleep_seconds() / busy; asleep > kMostlyAsleep) {
    return found(
        fmt::format(", and the workers sleep {:.0f}% of theirs, as on files, locks or the network",
                    100 * asleep),
        fmt::format("Raise num_workers, to about {:.0f} on the node. That needs no more cores.",
                    wanted));
  }
  if (queued > kShortOfCores || std::round(workers) >= node.usable_cpus()) {
    return found(
        fmt::format(
            ", and the workers are short of cores: {:.0f} share {} CPU(s), and wait for one "
            "{:.0f}% of the time",
            workers, node.usable_cpus(), 100 * queued),
        "Ask for more cores (srun's --cpus-per-task); more workers alone will not help. " +
            less_python_remedy(node, totals));
  }
  return found(
      ", while the workers compute and cores are free",
      fmt::format("Raise num_workers, to about {:.0f} on the node. {}",
                  std::min<double>(wanted, node.usable_cpus()), less_python_remedy(node, totals)));
}

std::string describe_python(const proto::Status& node, const proto::Totals& totals) {
  if (node.python_step().empty()) return "";
  std::string text;
  if (totals.python_samples() > 0) {
    const double scale = 1e3 / totals.python_samples();
    text = fmt::format(
        " A sample takes {:.2f} ms in your dataset and transforms, {:.2f} in collation and {:.2f} "
        "in the daemon.",
        scale * totals.python_dataset_seconds(), scale * totals.python_collate_seconds(),
        scale * totals.python_daemon_seconds());
  }
  return text +
         fmt::format(" A loader {} because of {}.",
                     node.is_python_recorded() ? "is recorded, not native," : "runs in Python",
                     node.python_step());
}

}  // namespace stoker::control
