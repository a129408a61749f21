#include "server/dataset/sequential_reader.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>

namespace stoker::dataset {
namespace {

/// Below the size from which malloc maps fresh pages for each.
constexpr std::int64_t kChunkBytes = 960 << 10;
constexpr int kMaxReaders = 8;
constexpr int kChunksOfAll = 64;

struct Readers {
  std::mutex mutex;
  std::condition_variable one_ended;
  /// Changed only under the mutex.
  std::atomic<int> count = 0;

  static Readers& get() {
    static auto* const readers = new Readers;
    return *readers;
  }
};

}  // namespace

SequentialReader::SequentialReader(const storage::LargeFile& file) : file_(file) {
  Readers& readers = Readers::get();
  std::unique_lock lock(readers.mutex);
  readers.one_ended.wait(lock, [&] { return readers.count < kMaxReaders; });
  ++readers.count;
}

SequentialReader::~SequentialReader() {
  chunks_.clear();
  Readers& readers = Readers::get();
  const std::lock_guard lock(readers.mutex);
  --readers.count;
  readers.one_ended.notify_one();
}

const std::string& SequentialReader::chunk_at(std::int64_t number) {
  // The one before stays, since headers are read a little beyond their ends.
  for (; first_ < number - 1; ++first_) {
    if (!chunks_.empty()) chunks_.pop_front();
  }
  const std::int64_t ahead = std::min(kChunksOfAll / Readers::get().count, kChunksOfAll / 2);
  for (std::int64_t next = first_ + std::ssize(chunks_);
       next < number + ahead && next * kChunkBytes < file_.size_bytes(); ++next) {
    chunks_.emplace_back(
        std::async([this, next] { return file_.read(next * kChunkBytes, kChunkBytes); }));
  }
  return chunks_[number - first_].get();
}

std::string SequentialReader::read(std::int64_t offset_bytes, std::size_t size_bytes) {
  if (offset_bytes / kChunkBytes < first_) return file_.read(offset_bytes, size_bytes);
  std::string content;
  for (std::int64_t at = offset_bytes; content.size() < size_bytes && at < file_.size_bytes();
       at = offset_bytes + std::ssize(content)) {
    content.append(chunk_at(at / kChunkBytes), at % kChunkBytes, size_bytes - content.size());
  }
  return content;
}

}  // namespace stoker::dataset
