#include "server/service/reporter.h"

#include <spdlog/spdlog.h>

#include "common/environment.h"
#include "common/gpus.h"
#include "common/service_socket.h"
#include "common/text.h"
#include "common/versions.h"
#include "server/control/verdict.h"
#include "server/remote/traffic.h"
#include "server/storage/call_timer.h"
#include "server/system/resources.h"

namespace stoker::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kStuckAfter = 10s;
constexpr auto kSilentAfter = 1s;
/// A daemon that has lent files so recently is only slow to answer.
constexpr auto kSlowFor = 5s;

double number(std::int64_t count) { return static_cast<double>(count); }

void report_cache(const cache::Cache& cache, proto::CacheStatus& status) {
  status.set_capacity_bytes(static_cast<double>(cache.capacity_bytes()));
  status.set_index_bytes(static_cast<double>(cache.size_bytes(cache::Tier::kIndex)));
  status.set_file_bytes(static_cast<double>(cache.size_bytes(cache::Tier::kBytes) +
                                            cache.size_bytes(cache::Tier::kBorrowed)));
  status.set_packed_bytes(static_cast<double>(cache.size_bytes(cache::Tier::kPacked)));
  status.set_pixel_bytes(static_cast<double>(cache.size_bytes(cache::Tier::kPixels)));
}

void report_peers(const system::Counters& counters, proto::PeerStatus& status) {
  status.set_requests(number(counters.peer_requests));
  status.set_files_borrowed(number(counters.files_borrowed));
  status.set_indexes_borrowed(number(counters.indexes_borrowed));
  status.set_bytes_borrowed(number(counters.bytes_borrowed));
  status.set_bytes_lent(number(counters.bytes_lent));
  status.set_late(number(counters.late_loans));
}

void log_verdict(const std::string& subject, const proto::Verdict& verdict) {
  if (verdict.cause() == "idle") return;
  spdlog::info("verdict on {}: {} {}", subject, verdict.finding(), verdict.remedy());
}

}  // namespace

Reporter::Reporter(Subject subject, const std::string& csv_path)
    : subject_(subject), usable_cpus_(system::cpus_of_this_process()) {
  if (!csv_path.empty()) {
    csv_.emplace(subject.parts.loop, csv_path, subject.parts.cluster.membership().rank);
  }
  read_gpus_soon();
}

proto::Status Reporter::status() const {
  const OpenStream::Shared& parts = subject_.parts;
  proto::Status status;
  status.set_version(kStatusVersion);
  status.set_service(as_text(subject_.service));
  status.set_host(host_name());
  status.set_rank(parts.cluster.membership().rank);
  status.set_size(parts.cluster.membership().size);
  status.set_state(subject_.drain.has_begun() ? "draining" : "serving");
  if (parts.workers.longest_turn() > kStuckAfter) status.set_state("stuck");
  status.set_pid(getpid());
  status.set_threads(parts.workers.threads());
  status.set_usable_cpus(usable_cpus_);
  *status.mutable_flow() = parts.gauges.flow();
  status.set_python_step(parts.gauges.python_step);
  status.set_is_python_recorded(parts.gauges.is_python_recorded);
  status.set_has_limited_cache(parts.gauges.has_limited_cache);
  status.set_samples_decoded(number(parts.counters.samples_decoded));
  status.set_folders_listed(number(parts.counters.folders_listed));
  report_cache(parts.cache, *status.mutable_cache());
  if (const cache::DiskCache* disk = parts.cache.disk()) disk->report(*status.mutable_disk_cache());
  if (!remote::report_traffic(*status.mutable_remote())) status.clear_remote();
  report_peers(parts.counters, *status.mutable_peers());
  status.mutable_peers()->set_daemons(parts.cluster.size());
  if (const auto call = storage::slowest_storage_call()) {
    status.mutable_slow_call()->set_path(as_text(call->path));
    status.mutable_slow_call()->set_seconds(call->time.count());
    status.mutable_slow_call()->set_is_pending(call->is_pending);
  }
  status.mutable_gpus()->Add(gpus_.begin(), gpus_.end());
  for (const auto& session : subject_.sessions) {
    if (const stream::Stream* stream = session->stream()) stream->report(*status.add_streams());
  }
  std::ranges::sort(status.mutable_streams()->pointer_begin(),
                    status.mutable_streams()->pointer_end(), {}, &proto::StreamStatus::id);
  *status.mutable_verdict() = control::judge_node(status, control::Period::kRecent);
  return status;
}

proto::JobStatus Reporter::silent_job() const {
  proto::JobStatus job;
  job.set_version(kStatusVersion);
  job.set_service(as_text(subject_.service));
  const cluster::Cluster& cluster = subject_.parts.cluster;
  for (int rank = 0; rank < cluster.size(); ++rank) {
    proto::Status& node = *job.add_daemons();
    node.set_version(kStatusVersion);
    node.set_service(job.service());
    node.set_host(cluster.host_of(rank));
    node.set_rank(rank);
    node.set_size(cluster.size());
    node.set_state("silent");
  }
  return job;
}

void Reporter::ask(bool of_whole_job, const std::function<void(proto::JobStatus)>& answer) {
  read_gpus_soon();
  if (!of_whole_job) {
    proto::JobStatus alone;
    *alone.add_daemons() = status();
    answer(std::move(alone));
    return;
  }
  struct Poll {
    proto::JobStatus job;
    int unanswered = 0;
    bool is_over = false;
  };
  cluster::Cluster& cluster = subject_.parts.cluster;
  const auto poll = std::make_shared<Poll>(Poll{silent_job()});
  *poll->job.mutable_daemons(cluster.rank()) = status();
  const auto finish = [poll, answer, &timeouts = subject_.parts.peer_timeouts] {
    if (std::exchange(poll->is_over, true)) return;
    for (proto::Status& node : *poll->job.mutable_daemons()) {
      if (node.has_flow()) continue;
      if (cluster::PeerTimeouts::Clock::now() - timeouts.last_answer(node.rank()) < kSlowFor)
        node.set_state("slow");
    }
    *poll->job.mutable_verdict() =
        control::judge_job(poll->job.daemons(), control::Period::kRecent);
    answer(std::move(poll->job));
  };
  proto::PeerRequest request;
  request.mutable_status();
  for (int peer = 0; peer < cluster.size(); ++peer) {
    if (peer == cluster.rank() || !yet_to_answer_.insert(peer).second) continue;
    ++poll->unanswered;
    cluster.ask(peer, request, [this, poll, peer, finish](proto::PeerReply& reply, auto&) {
      yet_to_answer_.erase(peer);
      if (poll->is_over) return;
      poll->job.mutable_daemons(peer)->Swap(reply.mutable_status());
      if (--poll->unanswered == 0) finish();
    });
  }
  poll->unanswered == 0 ? finish() : subject_.parts.loop.after(kSilentAfter, finish);
}

void Reporter::tick() {
  read_gpus_soon();
  if (csv_) csv_->add(status());
}

void Reporter::read_gpus_soon() {
  if (!std::exchange(may_read_gpus_, false)) return;
  const auto gpus = std::make_shared<std::vector<proto::Gpu>>();
  system::EventLoop& loop = subject_.parts.loop;
  loop.offload([gpus] { *gpus = read_gpus(); },
               [this, gpus, &loop](const std::exception_ptr&) {
                 gpus_ = *gpus;
                 if (!gpus_.empty()) loop.after(900ms, [this] { may_read_gpus_ = true; });
               });
}

void Reporter::conclude() {
  const proto::Status own = status();
  spdlog::info("daemon {} on {} served {} batches, {} samples", own.rank(), own.host(),
               own.flow().totals().batches(), own.flow().totals().samples());
  // Even a private daemon's verdict belongs in a Slurm job's output.
  if (service_of_slurm_job()) spdlog::set_level(spdlog::level::info);
  cluster::Cluster& cluster = subject_.parts.cluster;
  const proto::Verdict verdict = control::judge_node(own, control::Period::kWholeRun);
  // With many nodes, only those in trouble log their own verdict.
  if (cluster.size() == 1 || verdict.cause() != "trainer") {
    log_verdict(fmt::format("{} (daemon {})", own.host(), own.rank()), verdict);
  }
  if (csv_) csv_->finish();

  proto::JobStatus job = silent_job();
  for (proto::Status& node : cluster.leave(own)) job.mutable_daemons(node.rank())->Swap(&node);
  if (cluster.size() > 1 && cluster.rank() == cluster::Cluster::kLeader) {
    *job.mutable_daemons(cluster::Cluster::kLeader) = own;
    log_verdict("the job", control::judge_job(job.daemons(), control::Period::kWholeRun));
  }
}

}  // namespace stoker::service
