#include "client/src/connection/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "client/src/connection/host_program.h"
#include "common/fail.h"

namespace stoker {

Pipe::Pipe() {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "create a pipe");
  read_end = Descriptor(ends[0]);
  write_end = Descriptor(ends[1]);
}

Child::Child(std::vector<std::string> words, const Setup& setup) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  if (setup.input >= 0) posix_spawn_file_actions_adddup2(&files, setup.input, STDIN_FILENO);
  if (setup.output >= 0) posix_spawn_file_actions_adddup2(&files, setup.output, STDOUT_FILENO);
  if (setup.error >= 0) posix_spawn_file_actions_adddup2(&files, setup.error, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | (setup.is_apart ? POSIX_SPAWN_SETPGROUP : 0));

  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  const int error =
      posix_spawnp(&pid_, arguments[0], &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot start " + words[0]);
}

std::optional<int> Child::exit_code() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) != 0) status_ = status;
  if (!status_) return std::nullopt;
  return WIFSIGNALED(*status_) ? 128 + WTERMSIG(*status_) : WEXITSTATUS(*status_);
}

std::string Child::fate() const {
  const int status = status_.value_or(0);
  return WIFSIGNALED(status) ? fmt::format("was killed by signal {}", WTERMSIG(status))
                             : fmt::format("exited with code {}", WEXITSTATUS(status));
}

void Child::signal(int number) {
  if (!exit_code()) kill(pid_, number);
}

std::optional<std::string> output_of(const std::vector<std::string>& words) {
  const Pipe pipe;
  fcntl(pipe.read_end.get(), F_SETFL, O_NONBLOCK);
  std::optional<Child> child;
  try {
    child.emplace(words,
                  Child::Setup{.output = pipe.write_end.get(), .error = pipe.write_end.get()});
  } catch (const std::system_error&) {
    return std::nullopt;
  }
  std::string text;
  poll_for(Seconds(60), [&] {
    const bool has_ended = child->exit_code().has_value();
    for (char byte = 0; read(pipe.read_end.get(), &byte, 1) == 1;) text += byte;
    return has_ended;
  });
  child->signal(SIGKILL);
  return child->exit_code() == 0 ? std::optional(text) : std::nullopt;
}

}  // namespace stoker
