// Preloaded, this watches and disturbs the calls on ".jpg" files. storage.py sets its variables.

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

struct stat;

namespace {

std::array<std::atomic<bool>, 65536> is_image_open;

bool is_image(std::string_view path) {
  static const char* const folder = std::getenv("SHIM_FOLDER");
  return path.ends_with(".jpg") && path.starts_with(folder != nullptr ? folder : "");
}

void linger() {
  static const char* const delay_ms = std::getenv("SHIM_DELAY_MS");
  if (delay_ms != nullptr) usleep(std::atoi(delay_ms) * 1000);
}

void notice(const char* call, const char* path) {
  if (!is_image(path)) return;
  static const char* const log_path = std::getenv("SHIM_LOG");
  static FILE* const log = log_path != nullptr ? std::fopen(log_path, "ae") : nullptr;
  if (log != nullptr) dprintf(fileno(log), "%s %s\n", call, path);
  if (std::string_view(path).ends_with("crash.jpg")) raise(SIGSEGV);
  while (std::string_view(path).ends_with("hang.jpg") && access(path, F_OK) == 0) usleep(10'000);
  static const char* const flag = std::getenv("SHIM_HANG_WHILE");
  while (flag != nullptr && access(flag, F_OK) == 0) usleep(100'000);
  linger();
}

template <class Function>
Function* original(Function* /*own*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int open(const char* path, int flags, int mode) {
  static const auto real = original(open, "open");
  notice("open", path);
  const int fd = real(path, flags, mode);
  if (fd >= 0) is_image_open[fd % is_image_open.size()] = is_image(path);
  return fd;
}

int close(int fd) {
  static const auto real = original(close, "close");
  is_image_open[fd % is_image_open.size()] = false;
  return real(fd);
}

ssize_t read(int fd, void* out, size_t size_bytes) {
  static const auto real = original(read, "read");
  if (is_image_open[fd % is_image_open.size()]) linger();
  return real(fd, out, size_bytes);
}

int stat(const char* path, struct stat* status) {
  static const auto real = original(stat, "stat");
  notice("stat", path);
  return real(path, status);
}

int fstatat(int folder, const char* path, struct stat* status, int flags) {
  static const auto real = original(fstatat, "fstatat");
  notice("stat", path);
  return real(folder, path, status, flags);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop
