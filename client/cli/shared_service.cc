#include "client/cli/shared_service.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <functional>

#include "client/cli/daemon_keeper.h"
#include "client/src/connection/host_program.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/lifeline.h"
#include "common/service_socket.h"

namespace stoker {
namespace {

using namespace std::chrono_literals;

/// The keeper sends this, or the daemons' sign of listening, amid their log.
constexpr char kFailedSign = '\25';
/// A minute's worth: the lock for starting a keeper is tried four times a second.
constexpr int kMaxLockRefusals = 240;

/// Short, and without a slash.
std::string digest_of(const std::string& name) {
  return fmt::format("run of {:x}", std::hash<std::string>()(name));
}

std::string keeper_name_of(const std::string& service) {
  // Daemons on several nodes are of no use to another job, which has other nodes.
  const std::string job = nodes_to_serve() > 1 ? service_of_slurm_job().value_or("") : "";
  const std::string name = fmt::format("{}.run{}", service, job);
  return service.find('/') == std::string::npos ? digest_of(name) : name;
}

/// Appends all that can be read now. False at the end of the file.
bool read_available(int from, std::string& text) {
  std::array<char, 4096> buffer{};
  ssize_t count = 0;
  while ((count = read(from, buffer.data(), buffer.size())) > 0) text.append(buffer.data(), count);
  return count < 0 && (errno == EAGAIN || errno == EINTR);
}

/// The forked process.
class Keeper {
 public:
  explicit Keeper(Descriptor listener) : listener_(std::move(listener)) {
    // Whoever waits for the first run's output to end must not wait for the other runs.
    const Descriptor nothing(checked(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null"));
    dup2(nothing.get(), STDIN_FILENO);
    dup2(nothing.get(), STDOUT_FILENO);
    dup2(log_.write_end.get(), STDERR_FILENO);
    fcntl(log_.read_end.get(), F_SETFL, O_NONBLOCK);
  }

  void run(const std::string& service, const std::vector<std::string>& daemon_flags) {
    try {
      // A daemon that was started by hand is used for as long as it lasts, and left running.
      const Descriptor by_hand =
          nodes_to_serve() > 1 ? Descriptor() : connect_to_service(service, 0);
      while (update_members()) {
        if (std::string ignored; !daemons_ && !read_available(by_hand.get(), ignored)) {
          daemons_.emplace(daemon_flags);
        }
        if (daemons_) daemons_->tend();
        relay_log();
        if (!has_served_ && (!daemons_ || daemons_->has_served())) {
          has_served_ = true;
          tell_all({kListeningSign});
        }
        await_news();
      }
    } catch (const std::exception& error) {
      hooks().warn(error.what());
      update_members();
      relay_log();
      tell_all({kFailedSign});
    }
    daemons_.reset();
    relay_log();
  }

 private:
  /// False once all have left. The last is then kept, so that it gets the end of the log.
  bool update_members() {
    while (Descriptor member{
        accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
      if (user_of_peer(member.get()) != geteuid()) continue;
      if (has_served_) tell(member, {kListeningSign});
      if (daemons_) daemons_->revive();
      members_.push_back(std::move(member));
    }
    for (std::size_t at = members_.size(); at-- > 0;) {
      if (std::string ignored; read_available(members_[at].get(), ignored)) continue;
      if (members_.size() == 1) return false;
      members_.erase(members_.begin() + static_cast<std::ptrdiff_t>(at));
    }
    return !members_.empty();
  }

  void relay_log() {
    std::string text;
    read_available(log_.read_end.get(), text);
    std::erase_if(text, [](char byte) { return byte == kListeningSign || byte == kFailedSign; });
    if (!text.empty()) tell_all(text);
  }

  /// A run that has been stopped loses some of the log, and holds nobody up.
  static void tell(const Descriptor& member, const std::string& text) {
    send(member.get(), text.data(), text.size(), MSG_NOSIGNAL);
  }

  void tell_all(const std::string& text) const {
    for (const Descriptor& member : members_) tell(member, text);
  }

  void await_news() const {
    std::vector<pollfd> watches{{listener_.get(), POLLIN},
                                {log_.read_end.get(), POLLIN},
                                {daemons_ ? daemons_->news() : -1, POLLIN}};
    for (const Descriptor& member : members_) watches.push_back({member.get(), POLLIN});
    poll(watches.data(), watches.size(), 100);
  }

  Descriptor listener_;
  Pipe log_;
  std::vector<Descriptor> members_;
  std::optional<DaemonKeeper> daemons_;
  bool has_served_ = false;
};

/// It is no child of this process, and in no process group that a user would signal.
void run_detached(const std::function<void()>& action) {
  const pid_t child = checked(fork(), "start the service's keeper");
  if (child == 0) {
    setsid();
    if (fork() == 0) action();
    std::_Exit(EXIT_SUCCESS);
  }
  waitpid(child, nullptr, 0);
}

}  // namespace

SharedService::SharedService(std::string service, std::vector<std::string> daemon_flags)
    : service_(std::move(service)),
      keeper_name_(keeper_name_of(service_)),
      daemon_flags_(std::move(daemon_flags)) {}

SharedService::~SharedService() {
  if (!keeper_) return;
  shutdown(keeper_.get(), SHUT_WR);
  poll_for(20s, [this] { return !print_log(); });
}

void SharedService::tend() {
  if (keeper_ && !print_log()) keeper_ = {};
  if (has_failed_ && !has_served_) {
    fail<ServiceError>("the service '{}' has not started; see the message above", service_);
  }
  if (!keeper_ && !has_failed_) join_or_start();
}

void SharedService::join_or_start() {
  keeper_ = connect_to_service(keeper_name_, 0);
  if (keeper_) return;
  // Daemons whose keeper has been killed take a moment to notice.
  if (has_served_) poll_for(5s, [this] { return !connect_to_service(service_, 0); });
  const Descriptor lock = try_host_lock(digest_of(keeper_name_));
  if (!lock && ++refusals_ == kMaxLockRefusals) {
    fail<ServiceError>("another `stoker run` has stood still for a minute as it started '{}'",
                       service_);
  }
  if (lock) refusals_ = 0;
  if (!lock || (keeper_ = connect_to_service(keeper_name_, 0))) return;
  is_first_ = !connect_to_service(service_, 0);
  Descriptor listener = listen_on_service(keeper_name_, 0);
  keeper_ = connect_to_service(keeper_name_, 0);
  run_detached([&] {
    close_inherited_descriptors(listener.get());
    Keeper keeper(std::move(listener));
    keeper.run(service_, daemon_flags_);
    unlink_service(keeper_name_, 0);
  });
}

bool SharedService::print_log() {
  std::string text;
  const bool is_open = read_available(keeper_.get(), text);
  has_failed_ = std::erase(text, kFailedSign) > 0 || has_failed_;
  if (std::erase(text, kListeningSign) > 0 && !std::exchange(has_served_, true) && !is_first_) {
    hooks().warn(fmt::format("joining the service '{}'{}", service_,
                             daemon_flags_.empty() ? "" : ", which keeps the flags that it has"));
  }
  std::fwrite(text.data(), 1, text.size(), stderr);
  return is_open;
}

}  // namespace stoker
