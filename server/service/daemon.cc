#include "server/service/daemon.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <csignal>

#include "common/environment.h"
#include "common/fail.h"
#include "common/lifeline.h"
#include "common/service_socket.h"
#include "common/text.h"
#include "common/versions.h"

namespace stoker::service {

namespace {

using namespace std::chrono_literals;

proto::ControlAddress identity_of(const DaemonOptions& options) {
  proto::ControlAddress identity;
  identity.set_version(kStatusVersion);
  identity.set_service(as_text(options.service));
  identity.set_host(host_name());
  identity.set_rank(options.launch.membership.rank);
  identity.set_slurm_job(service_of_slurm_job().value_or(""));
  identity.set_slurm_step(options.launch.slurm_step);
  return identity;
}

}  // namespace

Daemon::Daemon(DaemonOptions options)
    : options_(std::move(options)),
      control_(options_.control_host, options_.control_port, identity_of(options_),
               [this](bool of_whole_job, const auto& answer) {
                 loop_.post([=, this] { reporter_.ask(of_whole_job, answer); });
               }),
      cache_(options_.cache_bytes, [this] { return memory_watch_.spare_bytes(); }),
      memory_watch_(cache_),
      cluster_(
          loop_, options_.launch,
          {.request = std::bind_front(&Daemon::answer, this),
           .withdrawal = [this](cluster::Cluster::RequestId asker) { rendezvous_.leave(asker); },
           .stop = [this] { loop_.stop(); }}),
      catalog_(loop_, cluster_, cache_, counters_),
      lender_(loop_, cluster_, catalog_, cache_, read_ahead_, peer_timeouts_, counters_),
      // Slurm kills what is left when the job's time is up.
      drain_(loop_, cluster_, service_of_slurm_job() ? 1h : 5s),
      rendezvous_(cluster_),
      host_{.streams = streams_,
            .catalog = catalog_,
            .samples = samples_,
            .forget = std::bind_front(&Daemon::forget, this),
            .stop_service = [this] { loop_.stop(); }},
      reporter_({options_.service, streams_, drain_, sessions_}, options_.stats_csv),
      listener_(std::make_unique<system::EventLoop::Watch>(
          loop_, listen_on_service(options_.service, cluster_.membership().host_rank))) {
  if (!options_.disk.folder.empty()) cache_.add_disk(options_.disk);
  loop_.on_signal({SIGINT, SIGTERM, SIGHUP}, [this] {
    give_sign(kSignalledSign);
    std::exchange(was_signalled_, true) ? loop_.stop() : drain_.begin();
  });
  loop_.on_signal({SIGQUIT}, [this] { loop_.stop(); });
  control_.open();
  await_clients();
  if (options_.has_lifeline) {
    lifeline_.emplace(loop_, Descriptor(STDIN_FILENO)).when_readable([this] {
      if (char byte = 0; read(STDIN_FILENO, &byte, 1) == 1) std::_Exit(EXIT_FAILURE);
      loop_.stop();
    });
  }
  if (cluster_.is_cut_off()) give_sign(kCutOffSign);
  give_sign(kListeningSign);
}

void Daemon::give_sign(char sign) const {
  if (options_.has_lifeline) dprintf(STDOUT_FILENO, "%c\n", sign);
}

void Daemon::run() {
  const cluster::Membership membership = cluster_.membership();
  spdlog::info("daemon {} of {} serves '{}' on {} with {} thread(s); control port {}",
               membership.rank, membership.size, options_.service, host_name(), workers_.threads(),
               control_.address());
  loop_.run();

  control_.withdraw_file();
  listener_.reset();
  unlink_service(options_.service, membership.host_rank);
  reporter_.conclude();
  std::_Exit(EXIT_SUCCESS);
}

void Daemon::answer(cluster::Cluster::RequestId asker, const proto::PeerRequest& request) {
  if (request.has_borrow()) lender_.answer(asker, request.borrow());
  if (request.has_list()) catalog_.answer(asker, request.list());
  if (request.has_scan() || request.has_scan_shard()) catalog_.scan(asker, request);
  if (request.has_join()) rendezvous_.join(asker, request.join());
  if (request.has_drain()) drain_.answer(asker);
  if (request.has_status()) {
    reporter_.ask(false, [this, asker](proto::JobStatus own) {
      proto::PeerReply reply;
      reply.mutable_status()->Swap(own.mutable_daemons(0));
      cluster_.reply(asker, std::move(reply));
    });
  }
  if (request.has_borrow() && !is_ticking_) tick();
}

void Daemon::forget(const std::shared_ptr<Session>& session) {
  loop_.post([this, session] {
    if (session->stream() != nullptr) reporter_.tick();
    sessions_.erase(session);
    drain_.set_busy(!sessions_.empty());
  });
}

void Daemon::await_clients() {
  listener_->when_readable([this] {
    Descriptor socket(accept4(listener_->fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket && errno != EAGAIN && errno != ECONNABORTED) {
      spdlog::warn("cannot accept a client: {}", errno_text());
      loop_.after(1s, [this] { await_clients(); });
      return;
    }
    if (socket && user_of_peer(socket.get()) == geteuid()) {
      const auto session = std::make_shared<Session>(host_, std::move(socket));
      sessions_.insert(session);
      session->start(sessions_.size());
      drain_.set_busy(true);
      if (!is_ticking_) tick();
      if (!is_checking_workers_) check_workers();
    }
    await_clients();
  });
}

void Daemon::check_workers() {
  workers_.find_blocked();
  for (const auto& session : sessions_) {
    if (stream::Stream* stream = session->stream()) stream->check_for_stall();
  }
  is_checking_workers_ = !sessions_.empty();
  if (is_checking_workers_)
    loop_.after(stream::WorkerPool::kCheckInterval, [this] { check_workers(); });
}

void Daemon::tick() {
  if (!sessions_.empty()) reporter_.tick();
  lender_.tidy();
  cache_.tidy();
  is_ticking_ = !sessions_.empty() || cluster_.size() > 1 ||
                cache_.size_bytes() > cache::MemoryWatch::kHarmlessBytes;
  if (is_ticking_) loop_.after(1s, [this] { tick(); });
}

}  // namespace stoker::service
