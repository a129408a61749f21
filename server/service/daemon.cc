#include "server/service/daemon.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <csignal>
#include <future>

#include "common/environment.h"
#include "common/fail.h"
#include "common/json.h"
#include "common/lifeline.h"
#include "common/service_socket.h"
#include "common/versions.h"
#include "server/system/resources.h"

namespace stoker {

using namespace std::chrono_literals;

Daemon::Daemon(DaemonOptions options)
    : options_(std::move(options)),
      cache_(options_.cache_bytes, [] { return spare_memory_bytes(); }),
      cluster_(loop_, options_.launch,
               {.request = std::bind_front(&Daemon::answer, this),
                .withdrawal = [this](Cluster::Asker asker) { meetings_.leave(asker); },
                .stop = [this] { loop_.stop(); }}),
      workshop_(loop_, cache_, cluster_, options_.threads),
      catalog_(loop_, cluster_, workshop_.counters),
      lender_(workshop_, catalog_),
      // Slurm kills what is left when the job's time is up.
      drain_(loop_, cluster_, service_of_slurm_job() ? 1h : 5s),
      meetings_(cluster_),
      host_{.workshop = workshop_,
            .catalog = catalog_,
            .cluster = cluster_,
            .forget = std::bind_front(&Daemon::forget, this),
            .stop_service = [this] { loop_.stop(); }},
      listener_(std::make_unique<EventLoop::Watch>(
          loop_, listen_on_service(options_.service, cluster_.membership().host_rank))),
      // Asking the loop makes the health check fail when the loop is stuck.
      control_(options_.control_host, options_.control_port,
               [this]() -> std::optional<std::string> {
                 const auto answer = std::make_shared<std::promise<proto::Status>>();
                 loop_.post([this, answer] { answer->set_value(status()); });
                 auto future = answer->get_future();
                 if (future.wait_for(2s) == std::future_status::timeout) return std::nullopt;
                 return to_json(future.get());
               }) {
  loop_.on_signal({SIGINT, SIGTERM, SIGHUP}, [this] {
    give_sign(kSignalledSign);
    std::exchange(was_signalled_, true) ? loop_.stop() : drain_.begin();
  });
  loop_.on_signal({SIGQUIT}, [this] { loop_.stop(); });
  publish_control_port();
  await_clients();
  if (options_.has_lifeline) {
    lifeline_.emplace(loop_, Descriptor(STDIN_FILENO)).when_readable([this] {
      if (char byte = 0; read(STDIN_FILENO, &byte, 1) == 1) std::_Exit(EXIT_FAILURE);
      loop_.stop();
    });
  }
  give_sign(kListeningSign);
}

void Daemon::give_sign(char sign) const {
  if (options_.has_lifeline) dprintf(STDOUT_FILENO, "%c\n", sign);
}

void Daemon::run() {
  const Membership membership = cluster_.membership();
  spdlog::info("rank {} of {} serves '{}' on {} with {} thread(s); control port {}:{}",
               membership.rank, membership.size, options_.service, host_name(), options_.threads,
               control_.address(), control_.port());
  loop_.run();

  spdlog::info("rank {} on {} served {} batches, {} samples", membership.rank, host_name(),
               workshop_.counters.batches, workshop_.counters.samples.total());
  control_file_.reset();
  listener_.reset();
  unlink_service(options_.service, membership.host_rank);
  cluster_.leave();
  std::_Exit(EXIT_SUCCESS);
}

void Daemon::answer(Cluster::Asker asker, const proto::PeerRequest& request) {
  if (request.has_borrow()) lender_.answer(asker, request.borrow());
  if (request.has_list()) catalog_.answer(asker, request.list());
  if (request.has_scan()) catalog_.answer(asker, request.scan());
  if (request.has_join()) meetings_.join(asker, request.join());
  if (request.has_drain()) drain_.answer(asker);
  if (request.has_borrow() && !is_watching_memory_) watch_memory();
}

void Daemon::forget(const std::shared_ptr<Session>& session) {
  loop_.post([this, session] {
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
    if (socket && peer_is_same_user(socket.get())) {
      (*sessions_.insert(std::make_shared<Session>(host_, std::move(socket))).first)->start();
      drain_.set_busy(true);
      if (!is_watching_memory_) watch_memory();
    }
    await_clients();
  });
}

void Daemon::watch_memory() {
  constexpr std::size_t kHarmlessBytes = std::size_t{16} << 20;
  lender_.tidy();
  cache_.tidy();
  is_watching_memory_ =
      !sessions_.empty() || cluster_.size() > 1 || cache_.size_bytes() > kHarmlessBytes;
  if (is_watching_memory_) loop_.after(1s, [this] { watch_memory(); });
}

void Daemon::publish_control_port() {
  proto::ControlAddress address;
  address.set_version(kStatusVersion);
  address.set_service(options_.service);
  address.set_host(host_name());
  address.set_rank(cluster_.membership().rank);
  address.set_address(control_.address());
  address.set_port(control_.port());
  address.set_token(control_.token());
  address.set_slurm_step(options_.launch.slurm_step);
  try {
    control_file_.emplace(address);
  } catch (const std::exception& error) {
    spdlog::warn("`stoker status` will not find this daemon: {}", error.what());
  }
}

proto::Status Daemon::status() const {
  const Counters& counters = workshop_.counters;
  proto::Status status;
  status.set_version(kStatusVersion);
  status.set_service(options_.service);
  status.set_host(host_name());
  status.set_pid(getpid());
  status.set_rank(cluster_.membership().rank);
  status.set_size(cluster_.membership().size);
  status.set_threads(options_.threads);
  status.set_samples(static_cast<double>(counters.samples.total()));
  status.set_batches(static_cast<double>(counters.batches));
  status.set_samples_decoded(static_cast<double>(counters.samples_decoded));
  status.set_folders_listed(static_cast<double>(counters.folders_listed));
  status.set_samples_per_second(counters.samples.per_second());
  proto::CacheStatus& cache = *status.mutable_cache();
  cache.set_capacity_bytes(static_cast<double>(cache_.capacity_bytes()));
  cache.set_index_bytes(static_cast<double>(cache_.size_bytes(Tier::kIndex)));
  cache.set_file_bytes(static_cast<double>(cache_.size_bytes(Tier::kBytes)));
  cache.set_pixel_bytes(static_cast<double>(cache_.size_bytes(Tier::kPixels)));
  proto::PeerStatus& peers = *status.mutable_peers();
  peers.set_daemons(cluster_.size());
  peers.set_requests(static_cast<double>(counters.peer_requests));
  peers.set_files_borrowed(static_cast<double>(counters.files_borrowed));
  peers.set_indexes_borrowed(static_cast<double>(counters.indexes_borrowed));
  peers.set_bytes_borrowed(static_cast<double>(counters.bytes_borrowed));
  peers.set_bytes_lent(static_cast<double>(counters.bytes_lent));
  peers.set_late(static_cast<double>(counters.late_loans));
  for (const auto& session : sessions_) {
    if (const Stream* stream = session->stream()) stream->report(*status.add_streams());
  }
  return status;
}

}  // namespace stoker
