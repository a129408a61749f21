#include "server/system/crash_note.h"

#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string_view>

namespace stoker::system {
namespace {

thread_local std::string_view current_path;

void report_crash(int signal) {
  const auto part = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  const std::array line{part("stokerd crashed"),
                        part(current_path.empty() ? "" : " while it worked on "),
                        part(current_path), part("\n")};
  [[maybe_unused]] const auto written = writev(STDERR_FILENO, line.data(), line.size());
  raise(signal);
}

}  // namespace

void CrashNote::install() {
  struct sigaction action{};
  action.sa_handler = report_crash;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
    sigaction(signal, &action, nullptr);
  }
}

CrashNote::CrashNote(std::string path) : path_(std::move(path)) { current_path = path_; }

CrashNote::~CrashNote() { current_path = {}; }

}  // namespace stoker::system
