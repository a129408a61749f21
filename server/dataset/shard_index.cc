#include "server/dataset/shard_index.h"

#include <algorithm>
#include <chrono>
#include <mutex>

#include "server/dataset/opening.h"
#include "server/dataset/parallel_for.h"
#include "server/dataset/saved_listing.h"

namespace stoker::dataset {
namespace {

void note_shard(const proto::ShardScan& scan, Progress& progress) {
  progress.samples += std::ranges::count(scan.names(), '\0');
  ++progress.done;
}

ShardIndex index_local_shards(const LargeFiles& shards, const std::string& name,
                              const MemberChoice& choice, const Opening& how) {
  ShardIndex index{choice.label};
  // The first shards may be empty.
  for (std::size_t i = 0; i < shards.size() && index.label.empty(); ++i)
    index.label = opening(shards[i]->path(), [&] { return guess_label(*shards[i], choice); });
  const bool lacks_labels = choice.label.empty() && index.label == "none";
  const std::string key = fmt::format("{} as {} and {}{}{}", name, choice.image,
                                      lacks_labels ? "no label found" : index.label,
                                      choice.text.empty() ? "" : " with ", choice.text);
  index.scans = load_shard_scans(key);
  index.scans.resize(shards.size());
  std::atomic<bool> has_new_scans = false;
  parallel_for(shards.size(), shards.threads(), [&](std::size_t i) {
    const storage::LargeFile& file = *shards[i];
    const storage::Version version = file.status().version;
    proto::ShardScan& scan = index.scans[i];
    if (version == storage::kNoVersion || scan.stamp() != version) {
      scan = opening(file.path(), [&] { return scan_shard(file, choice.with_label(index.label)); });
      scan.set_stamp(version);
      has_new_scans = true;
    }
    note_shard(scan, how.progress);
  });
  if (has_new_scans && how.is_leader) save_shard_scans(key, index.scans);
  return index;
}

/// A guess would cost a download of its own here, so it is saved with the first shard's index.
class RemoteIndexing {
 public:
  RemoteIndexing(const LargeFiles& shards, const std::string& name, const MemberChoice& choice,
                 const Opening& how)
      : shards_(shards),
        name_(name),
        how_(how),
        choice_(choice),
        key_(fmt::format("{} as {:?}, {:?} and {:?}", name, choice.image, choice.label,
                         choice.text)),
        scans_(load_shard_scans(key_)) {
    scans_.resize(shards.size());
    how.progress.is_remote = true;
  }

  ShardIndex run() && {
    try {
      std::size_t first = 0;
      for (; first < shards_.size() && choice_.label.empty(); ++first) {
        index_shard(first);
        choice_.label = scans_[first].label();
      }
      const std::size_t daemons = how_.indexer != nullptr ? how_.indexer->daemons() : 1;
      constexpr std::size_t kMaxThreads = 256;
      parallel_for(shards_.size() - first, std::min(kFileSystemThreads * daemons, kMaxThreads),
                   [&](std::size_t i) { index_shard(first + i); });
    } catch (...) {
      save();
      throw;
    }
    save();
    return {choice_.label, std::move(scans_)};
  }

 private:
  using Clock = std::chrono::steady_clock;
  /// A job that is ended meanwhile leaves its work to the next.
  static constexpr std::chrono::seconds kSavingInterval{30};

  bool is_current(const proto::ShardScan& scan, std::size_t i) const {
    return shards_[i]->status().version != storage::kNoVersion &&
           is_remote_scan_of(scan, *shards_[i], choice_.label);
  }

  void index_shard(std::size_t i) {
    if (!is_current(scans_[i], i)) {
      proto::ShardScan scan = opening(shards_[i]->path(), [&] { return make_scan(i); });
      const std::lock_guard lock(mutex_);
      scans_[i] = std::move(scan);
      has_new_scans_ = true;
      if (Clock::now() > next_saving_) save();
    }
    note_shard(scans_[i], how_.progress);
  }

  proto::ShardScan make_scan(std::size_t i) {
    if (how_.indexer == nullptr) return scan_remote_shard(*shards_[i], choice_, [](auto, auto) {});
    std::call_once(asked_others_, [&] { others_ = how_.indexer->scans_of_others(); });
    if (i < others_.size() && is_current(others_[i], i)) return std::move(others_[i]);
    return how_.indexer->scan(shards_[i], i, choice_, name_);
  }

  void save() {
    const auto began = Clock::now();
    if (std::exchange(has_new_scans_, false) && how_.is_leader) save_shard_scans(key_, scans_);
    next_saving_ = Clock::now() + kSavingInterval + 10 * (Clock::now() - began);
  }

  const LargeFiles& shards_;
  const std::string& name_;
  const Opening& how_;
  MemberChoice choice_;
  const std::string key_;
  std::once_flag asked_others_;
  std::vector<proto::ShardScan> others_;
  /// Guards changes to the next three, while several threads run.
  std::mutex mutex_;
  std::vector<proto::ShardScan> scans_;
  bool has_new_scans_ = false;
  Clock::time_point next_saving_ = Clock::now() + kSavingInterval;
};

}  // namespace

ShardIndex index_shards(const LargeFiles& shards, const std::string& name,
                        const MemberChoice& choice, const Opening& how) {
  how.progress.total += static_cast<std::int64_t>(shards.size());
  return shards.is_remote() ? RemoteIndexing(shards, name, choice, how).run()
                            : index_local_shards(shards, name, choice, how);
}

}  // namespace stoker::dataset
