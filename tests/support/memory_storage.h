#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "server/storage/storage.h"
#include "stoker/error.h"

namespace stoker {

/// Serves the paths below /memory while it lives.
class MemoryStorage final : public storage::Storage {
 public:
  /// Each write gives the file a new version.
  void write(const std::string& path, std::string content) {
    const std::lock_guard lock(mutex_);
    const auto version = 2 * ++writes_;
    files_[path] = {{storage::Kind::kFile, {std::ssize(content), version}, version}, content};
  }

  storage::Status status(const std::string& path) const override {
    ++stats;
    const std::lock_guard lock(mutex_);
    return files_.contains(path) ? files_.at(path).found : storage::Status();
  }

  std::unique_ptr<storage::File> open(const std::string& path) const override {
    ++opens;
    if (on_open) on_open(path);
    const std::lock_guard lock(mutex_);
    if (!files_.contains(path)) throw SampleError("No such file or directory");
    return std::make_unique<File>(files_.at(path));
  }

  storage::Folder list(const std::string& /*path*/) const override {
    throw SampleError("Not a directory");
  }

  /// May block, or throw.
  std::function<void(const std::string&)> on_open;
  mutable std::atomic<int> opens = 0;
  mutable std::atomic<int> stats = 0;

 private:
  struct File final : storage::File {
    File() = default;
    File(storage::Status found, std::string content) : found(found), content(std::move(content)) {}

    storage::Status status() const override { return found; }

    std::size_t read(std::int64_t offset_bytes, std::span<std::uint8_t> out) const override {
      return content.copy(reinterpret_cast<char*>(out.data()), out.size(),
                          std::min<std::size_t>(offset_bytes, content.size()));
    }

    std::shared_ptr<const std::uint8_t> map(std::size_t /*size_bytes*/) const override {
      throw SampleError("No such device");
    }

    storage::Status found;
    std::string content;
  };

  mutable std::mutex mutex_;
  std::map<std::string, File> files_;
  std::uint64_t writes_ = 0;
  storage::Mount mount_{"/memory/", *this};
};

}  // namespace stoker
