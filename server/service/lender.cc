#include "server/service/lender.h"

#include "common/failure.h"
#include "server/system/crash_note.h"

namespace stoker::service {

/// The sources that are lent of one dataset. Thread-safe.
class Lender::Sources {
 public:
  Sources(cache::Cache& cache, const proto::PeerRequest::Borrow& request)
      : cache(cache, {.last_tier = cache::Tier::kBytes,
                      .group = request.group(),
                      .disk_variant = request.disk_variant()}) {}

  /// Nothing if it cannot be read; the borrower finds the fault for itself.
  cache::Loaded lend(const proto::PeerRequest::Borrow& request, int index) try {
    const proto::Source& wanted = request.sources(index);
    const system::CrashNote note(wanted.location());
    storage::Source source = storage::from_proto(wanted);
    if (source.range && request.with_files()) {
      const storage::Version version = index < request.shard_versions_size()
                                           ? request.shard_versions(index)
                                           : storage::kNoVersion;
      source = storage::Source::range_of(open(source, version), *source.range);
      // Its blocks are cut to the file that is there now.
      source.is_slice = index < request.are_slices_size() && request.are_slices(index) &&
                        source.range->offset_bytes + std::int64_t(source.range->size_bytes) <=
                            source.file->size_bytes();
    }
    return cache.lend(source, request.with_files(), cache::Ticks(request.max_age_ticks()));
  } catch (const std::exception&) {
    return {};
  }

  const cache::SourceCache cache;

 private:
  struct Shard {
    /// Guards the other two.
    std::mutex mutex;
    std::shared_ptr<const storage::LargeFile> file;
    cluster::PeerTimeouts::Time checked;
  };

  /// A shard is opened once for all its members. It may be another version than the borrower's,
  /// which the borrower sees from its status.
  std::shared_ptr<const storage::LargeFile> open(const storage::Source& member,
                                                 storage::Version wanted) {
    std::unique_lock lock(mutex_);
    auto& [shard_mutex, file, checked] = shards_[member.location];
    lock.unlock();
    // Otherwise each reader would ask a remote shard's server for itself.
    const std::lock_guard shard_lock(shard_mutex);
    const auto now = cluster::PeerTimeouts::Clock::now();
    // A chmod since then makes a new version, which the streams do not know of.
    if (file && wanted != storage::kNoVersion && file->status().version == wanted) return file;
    const bool is_wanted = file && file->status().identity == member.identity;
    if (is_wanted && now - checked < std::chrono::seconds(1)) return file;
    if (!file || !file->is_current()) file = std::make_shared<storage::LargeFile>(member.location);
    checked = now;
    return file;
  }

  std::mutex mutex_;
  std::map<std::string, Shard> shards_;
};

void Lender::answer(cluster::Cluster::RequestId asker, const proto::PeerRequest::Borrow& request) {
  if (!request.has_dataset()) return lend(asker, request, {});
  catalog_.open(request.dataset(), request.fingerprint(),
                [=, this](const Catalog::Opened& opened, const std::exception_ptr& error) {
                  proto::PeerReply reply;
                  try {
                    if (error) std::rethrow_exception(error);
                    reply.set_has_own_copy(opened->is_own_copy);
                  } catch (const ChangedDataset&) {
                    // Its files may well be the same, as after a restart.
                    reply.set_has_other_version(true);
                  } catch (const std::exception&) {
                    *reply.mutable_failure() = to_failure(error);
                    return cluster_.reply(asker, std::move(reply));
                  }
                  lend(asker, request, std::move(reply));
                });
}

void Lender::lend(cluster::Cluster::RequestId asker, const proto::PeerRequest::Borrow& request,
                  proto::PeerReply reply) {
  const auto asked = cluster::PeerTimeouts::Clock::now();
  Lent& dataset = lent_[{request.group(), request.disk_variant()}];
  dataset.last_use = asked;
  if (!dataset.sources) dataset.sources = std::make_shared<Sources>(cache_, request);

  const auto loads = std::make_shared<std::vector<cache::Loaded>>(request.sources_size());
  // The time that all the request's readers have waited for storage, which may overstate its part.
  const auto blocked = std::make_shared<std::atomic<system::SampleStats::Clock::rep>>();
  const auto send = [this, asker, asked, loads, blocked, known = std::move(reply)] {
    proto::PeerReply reply = known;
    std::vector<cluster::Attachment> files;
    const cache::Ticks ticks = cache::ticks_now();
    for (cache::Loaded& loaded : *loads) {
      counters_.bytes_lent += std::ssize(loaded.bytes) + std::ssize(loaded.index_marks);
      auto& lent = *reply.mutable_lent()->add_samples();
      lent.set_is_attached(loaded.holder != nullptr);
      lent.set_version(loaded.status.version);
      lent.set_file_bytes(loaded.status.identity.size_bytes);
      lent.set_modified_nanoseconds(loaded.status.identity.modified_nanoseconds);
      lent.set_device(loaded.status.device);
      lent.set_is_shared(loaded.status.is_shared);
      lent.set_is_trusted(loaded.is_trusted);
      lent.set_age_ticks((ticks - loaded.seen).count() + 1);
      lent.mutable_index()->set_digest(loaded.index_digest);
      lent.mutable_index()->set_marks(std::move(loaded.index_marks));
      if (loaded.holder) files.push_back({std::move(loaded.holder), loaded.bytes});
    }
    const auto now = cluster::PeerTimeouts::Clock::now();
    const std::chrono::duration<double> held_up =
        std::min(now - asked, system::SampleStats::Clock::duration(*blocked));
    reply.mutable_lent()->set_storage_seconds(held_up.count());
    timeouts_.note_own_answer(asked, now);
    cluster_.reply(asker, std::move(reply), std::move(files));
  };
  const auto run_step = [loads, blocked, request, sources = dataset.sources](int step) {
    if (step == 0) {
      for (const proto::SeekIndex& index : request.new_indexes()) {
        sources->cache.put_index(index.source_key(), index.digest(), bytes_of(index.marks()));
      }
      return;
    }
    const auto waited_before = system::thread_stats.storage_wait;
    (*loads)[step - 1] = sources->lend(request, step - 1);
    *blocked += (system::thread_stats.storage_wait - waited_before).count();
  };
  read_ahead_.run_all(
      request.sources_size() + 1, run_step, [&loop = loop_, send] { loop.post(send); },
      request.group());
}

void Lender::tidy() {
  const auto limit = cluster::PeerTimeouts::Clock::now() - std::chrono::minutes(10);
  std::erase_if(lent_, [&](const auto& dataset) { return dataset.second.last_use < limit; });
}

}  // namespace stoker::service
