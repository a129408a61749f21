// A daemon's STOKER_STORAGE_MODULE, which watches and disturbs the calls on ".jpg" and ".tar"
// files. storage.py sets its variables.

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "server/storage/storage.h"
#include "stoker/error.h"

namespace stoker::storage {
namespace {

bool exists(const char* flag) { return flag != nullptr && access(flag, F_OK) == 0; }

bool is_watched(std::string_view path) {
  static const char* const folder = std::getenv("FAULTS_FOLDER");
  return (path.ends_with(".jpg") || path.ends_with(".tar")) &&
         path.starts_with(folder != nullptr ? folder : "");
}

void inject_delay() {
  static const char* const delay_ms = std::getenv("FAULTS_DELAY_MS");
  if (delay_ms != nullptr) usleep(std::atoi(delay_ms) * 1000);
}

void log_and_inject_faults(const char* call, const std::string& path) {
  static const char* const log_path = std::getenv("FAULTS_LOG");
  static FILE* const log = log_path != nullptr ? std::fopen(log_path, "ae") : nullptr;
  if (log != nullptr) dprintf(fileno(log), "%s %s\n", call, path.c_str());
  if (path.ends_with("crash.jpg")) raise(SIGSEGV);
  while (path.ends_with("hang.jpg") && exists(path.c_str())) usleep(10'000);
  while (exists(std::getenv("FAULTS_HANG_WHILE"))) usleep(100'000);
  inject_delay();
}

Status with_shared_flag(Status status) {
  static const bool is_shared = std::getenv("FAULTS_SHARED") != nullptr;
  status.is_shared = status.is_shared || is_shared;
  return status;
}

class FaultyFile final : public File {
 public:
  explicit FaultyFile(std::unique_ptr<File> inner) : inner_(std::move(inner)) {}

  Status status() const override { return with_shared_flag(inner_->status()); }

  std::size_t read(std::int64_t offset_bytes, std::span<std::uint8_t> out) const override {
    inject_delay();
    if (exists(std::getenv("FAULTS_FAIL_WHILE"))) throw SampleError("Input/output error");
    return inner_->read(offset_bytes, out);
  }

  std::shared_ptr<const std::uint8_t> map(std::size_t size_bytes) const override {
    return inner_->map(size_bytes);
  }

 private:
  std::unique_ptr<File> inner_;
};

class FaultyStorage final : public Storage {
 public:
  explicit FaultyStorage(const Storage& inner) : inner_(inner) {}

  Status status(const std::string& path) const override {
    if (is_watched(path)) log_and_inject_faults("stat", path);
    return with_shared_flag(inner_.status(path));
  }

  std::unique_ptr<File> open(const std::string& path) const override {
    if (!is_watched(path)) return inner_.open(path);
    log_and_inject_faults("open", path);
    return std::make_unique<FaultyFile>(inner_.open(path));
  }

  Folder list(const std::string& path) const override { return inner_.list(path); }

 private:
  const Storage& inner_;
};

}  // namespace

const Storage* stoker_wrap_storage(const Storage& inner) { return new FaultyStorage(inner); }

}  // namespace stoker::storage
