#include <algorithm>
#include <cmath>
#include <map>

#include "client/cli/daemon_step.h"
#include "client/cli/terminal.h"
#include "client/cli/trial.h"
#include "client/src/connection/private_daemon.h"
#include "client/src/staging/stager.h"
#include "common/fail.h"

namespace stoker {
namespace {

/// A daemon of the benchmark's own, so that its workers can be counted and no job is disturbed.
class OwnDaemon {
 public:
  explicit OwnDaemon(int threads)
      : service_(fmt::format("bench-{}-{}", getpid(), threads)), step_(words(threads), 1) {
    poll_for(Seconds(60), [&] { return step_.state() != DaemonStep::State::kStarting; });
    if (!step_.has_served()) fail<ServiceError>("stokerd did not start; see its message above");
  }

  const std::string& service() const { return service_; }

 private:
  std::vector<std::string> words(int threads) const {
    std::vector<std::string> all{daemon_program(), "--private", "--lifeline", "--service",
                                 service_};
    if (threads > 0) all.push_back(fmt::format("--threads={}", threads));
    return all;
  }

  std::string service_;
  DaemonStep step_;
};

int threads_of(const std::string& service) {
  return connect_to_daemon({.service = service})->welcome().threads();
}

/// 1, 2, 4 and so on, up to all that a daemon would take.
std::vector<int> usual_threads(bool sweep) {
  const int all = threads_of(OwnDaemon(0).service());
  std::vector<int> counts;
  for (int count = 1; sweep && count < all; count *= 2) counts.push_back(count);
  counts.push_back(all);
  return counts;
}

/// By threads first, so that a daemon serves several in a row.
std::vector<Trial> plan_trials(const proto::PipelineFile& pipeline, const BenchOptions& options,
                               const std::vector<int>& thread_counts, bool on_gpu) {
  const auto values = [&](const std::vector<int>& given, int own, std::vector<int> usual) {
    if (!given.empty()) return given;
    if (!options.sweep) usual.clear();
    if (std::ranges::count(usual, own) == 0) usual.push_back(own);
    std::ranges::sort(usual);
    return usual;
  };
  const std::string reason = why_no_gpu();
  const bool wants_pinning = pipeline.pin_memory() || on_gpu;
  std::vector<int> pinning = values(options.pinning, wants_pinning ? 1 : 0, {0, 1});
  if (on_gpu) pinning = {1};
  if (!on_gpu && !reason.empty() && pinning != std::vector{0}) {
    hooks().warn("pinning is not tried: " + reason);
    pinning = {0};
  }

  std::vector<Trial> trials(1);
  const auto vary = [&](const std::vector<int>& choices, const auto& set) {
    for (const Trial& earlier : std::exchange(trials, {})) {
      for (const int choice : choices) std::invoke(set, trials.emplace_back(earlier), choice);
    }
  };
  vary(thread_counts, &Trial::set_threads);
  vary(values(options.ranks, 1, {2}), &Trial::set_ranks);
  vary(values(options.batch_sizes, pipeline.batch_size(), {32}), &Trial::set_batch_size);
  vary(values(options.prefetch_factors, pipeline.prefetch_factor(), {1, 4}),
       &Trial::set_prefetch_factor);
  vary(pinning, &Trial::set_pinned);
  return trials;
}

/// Cores cost most, then memory.
void choose_cheapest(double target, proto::BenchReport& report) {
  const auto cost = [](const Trial& trial) {
    return std::tuple(trial.threads(), trial.ring_bytes(), trial.pinned(), trial.ranks());
  };
  for (const Trial& trial : report.trials()) {
    if (trial.samples_per_second() < target) continue;
    if (!report.has_cheapest() || cost(trial) < cost(report.cheapest()))
      *report.mutable_cheapest() = trial;
  }
}

void print(const proto::BenchReport& report, std::optional<double> target) {
  std::vector<std::vector<std::string>> rows{
      {"threads", "ranks", "batch", "prefetch", "pinned", "ring MB", "samples/s"}};
  for (const Trial& trial : report.trials()) {
    rows.push_back({std::to_string(trial.threads()), std::to_string(trial.ranks()),
                    std::to_string(trial.batch_size()), std::to_string(trial.prefetch_factor()),
                    trial.pinned() ? "yes" : "no", with_commas(trial.ring_bytes() / 1e6),
                    with_commas(trial.samples_per_second())});
  }
  fmt::print("With cache=\"{}\", for all ranks together:\n{}", report.cache(),
             as_table(rows, false));
  if (!target) return;
  if (const Trial& best = report.cheapest(); report.has_cheapest()) {
    fmt::print(
        "Cheapest for {} samples/s: {} thread(s), {} rank(s), batch_size={}, "
        "prefetch_factor={}{}\n",
        with_commas(*target), best.threads(), best.ranks(), best.batch_size(),
        best.prefetch_factor(), best.pinned() ? ", pinned" : "");
    return;
  }
  const Trial& fastest = *std::ranges::max_element(report.trials(), {}, &Trial::samples_per_second);
  fmt::print(
      "None reaches {} samples/s. That would take about {:.0f} cores, or a higher --cache.\n",
      with_commas(*target), std::ceil(fastest.threads() * *target / fastest.samples_per_second()));
}

}  // namespace

int bench_dataset(const WorkloadOptions& work_options, const BenchOptions& options) {
  const Workload work(work_options, "train");
  const std::map<std::string, Cache> levels{{"none", Cache::kNone},
                                            {"index", Cache::kIndex},
                                            {"encoded", Cache::kEncoded},
                                            {"packed", Cache::kPacked},
                                            {"auto", Cache::kAuto}};
  LoaderOptions common{.shuffle = work.pipeline.shuffle() ? Shuffle::kGlobal : Shuffle::kNone,
                       .channels_last = work.pipeline.finish().channels_last(),
                       .on_error = OnError::kSkip,
                       .cache = levels.at(options.cache),
                       .service = work_options.service};
  const bool on_gpu = options.device ? options.device == "cuda" : work.pipeline.on_gpu();
  std::vector<int> thread_counts = options.threads;
  if (common.service) thread_counts = {threads_of(*common.service)};
  if (thread_counts.empty()) thread_counts = usual_threads(options.sweep);

  proto::BenchReport report;
  report.set_cache(options.cache);
  {
    std::vector<Trial> trials = plan_trials(work.pipeline, options, thread_counts, on_gpu);
    const ProgressBar progress("Measuring", std::ssize(trials));
    std::optional<OwnDaemon> daemon;
    int threads = 0;
    for (Trial& trial : trials) {
      const bool is_new_daemon = std::exchange(threads, trial.threads()) != trial.threads();
      if (is_new_daemon && !work_options.service)
        common.service = daemon.emplace(threads).service();
      run_trial(work, common, on_gpu, is_new_daemon && common.cache != Cache::kNone,
                Seconds(options.seconds), trial);
      *report.add_trials() = trial;
      progress.show(report.trials_size());
    }
  }
  if (options.target) choose_cheapest(*options.target, report);
  work_options.as_json ? print_json(report) : print(report, options.target);
  return !options.target || report.has_cheapest() ? EXIT_SUCCESS : kFoundFault;
}

}  // namespace stoker
