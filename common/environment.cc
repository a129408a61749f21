#include "common/environment.h"

#include <sys/utsname.h>

#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "common/fail.h"

namespace stoker {

std::optional<std::string> env_text(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<int> env_integer(const char* name) {
  const auto text = env_text(name);
  if (!text) return std::nullopt;
  int value = 0;
  const char* end = text->data() + text->size();
  const auto [rest, error] = std::from_chars(text->data(), end, value);
  if (error != std::errc() || rest != end) {
    fail<ConfigError>("the variable {} is '{}', but must be a whole number", name, *text);
  }
  return value;
}

std::string host_name() {
  utsname system{};
  checked(uname(&system), "read the host's name");
  return system.nodename;
}

std::filesystem::path user_cache_folder() {
  // Nothing can be made below /dev/null, not even by root.
  const std::string home = env_text("HOME").value_or("/dev/null");
  return std::filesystem::path(env_text("XDG_CACHE_HOME").value_or(home + "/.cache")) / "stoker";
}

void close_inherited_descriptors(int kept) {
  std::vector<int> inherited;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    inherited.push_back(std::stoi(entry.path().filename()));
  }
  for (const int fd : inherited) {
    if (fd > STDERR_FILENO && fd != kept) close(fd);
  }
}

}  // namespace stoker
