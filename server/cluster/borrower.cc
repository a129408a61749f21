#include "server/cluster/borrower.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/environment.h"
#include "common/fail.h"
#include "server/system/threads.h"

namespace stoker::cluster {
namespace {

using Clock = PeerTimeouts::Clock;

constexpr std::int64_t kWindowSamples = 512;
constexpr std::int64_t kWindowSamplesPerOwner = 16;
constexpr std::int64_t kWindowBytes = std::int64_t{128} << 20;
constexpr std::int64_t kSmallestWindow = 16;
/// An answer is of use only once all of it has come, and travels on one thread.
constexpr std::ptrdiff_t kFilesPerRequest = 64;
/// For each owner. Indexes that are yet to be sent pile up only while it is silent.
constexpr int kMaxNewIndexes = 4096;

}  // namespace

struct Borrower::Loan {
  /// Keeps the count of outstanding loans alive.
  std::shared_ptr<Borrower> borrower;
  storage::Source source;
  std::uint64_t key = 0;
  int owner = 0;
  std::function<void()> when_denied;
  std::optional<Clock::time_point> asked;
  cache::Ticks asked_ticks{};
  /// All the loans of the request that asked for this one.
  std::shared_ptr<const Loans> request;
  std::unique_ptr<std::atomic<std::int64_t>, Decrement> outstanding;
  bool is_settled = false;
  /// The fraction of the answer's delay that the owner spent waiting for storage.
  double storage_part = 0;
  cache::Loaded result;
  /// The owner's host, if it is known to have another copy of the dataset than this node.
  std::string other_host;
  bool has_other_listing = false;
};

Borrower::Borrower(Peers peers, Options options)
    : peers_(std::move(peers)),
      options_(std::move(options)),
      horizon_(std::max({kWindowSamples, std::int64_t{2} * options_.batch_size,
                         kWindowSamplesPerOwner * peers_.daemons})) {}

std::shared_ptr<Borrower::Loan> Borrower::want(storage::Source source,
                                               std::function<void()> when_denied) {
  const std::uint64_t key = source.key();
  const int owner = cache::owner_of(source, key, peers_.daemons);
  auto loan = std::make_shared<Loan>(
      Loan{shared_from_this(), std::move(source), key, owner, std::move(when_denied)});
  const std::lock_guard lock(mutex_);
  unasked_.push_back(loan);
  ask_soon();
  return loan;
}

cache::Loaded Borrower::collect(Loan& loan) {
  const int owner = loan.owner;
  std::unique_lock lock(mutex_);
  // Making an index anew costs less than waiting for one.
  if (with_files()) await(loan, lock);
  if (!mismatched_host_.empty()) {
    fail<ConfigError>(
        "{} sees other data than {} in {}, so their ranks' shares would overlap; leave the files "
        "unchanged while the job starts",
        host_name(), mismatched_host_, options_.request.group());
  }
  loan.is_settled = true;
  loan.outstanding.reset();
  cache::Loaded loaded = std::move(loan.result);
  ask_soon();
  lock.unlock();
  system::thread_stats.peer_bytes += loaded.bytes.size() + loaded.index_marks.size();

  if (loaded.holder) check_copy(loan, loaded);
  loaded.share_index = [this, owner, key = loan.key](std::uint64_t digest, Bytes marks) {
    const std::lock_guard learning(mutex_);
    if (new_indexes_[owner].size() >= kMaxNewIndexes) return;
    proto::SeekIndex& index = *new_indexes_[owner].Add();
    index.set_source_key(key);
    index.set_digest(digest);
    index.set_marks(marks.data(), marks.size());
  };
  return loaded;
}

void Borrower::await(Loan& loan, std::unique_lock<std::mutex>& lock) {
  while (!loan.is_settled && !loan.asked) {
    urgent_ = &loan;
    ask_soon();
    changed_.wait(lock);
  }
  if (loan.is_settled || !loan.asked) return;
  const int owner = loan.owner;
  const system::Blocking blocking;
  const auto began = Clock::now();
  // The deadline moves with what this daemon learns of the storage meanwhile.
  for (auto now = began; !loan.is_settled; now = Clock::now()) {
    const auto deadline = peers_.timeouts.deadline(owner, *loan.asked, now);
    if (now < deadline) {
      changed_.wait_until(lock, deadline);
      continue;
    }
    peers_.counters.late_loans += std::ssize(*loan.request);
    deny(*loan.request);
  }
  const auto ended = Clock::now();
  peers_.timeouts.note_wait(owner, *loan.asked, began, ended);
  const auto for_storage =
      std::chrono::duration_cast<Clock::duration>((ended - began) * loan.storage_part);
  system::thread_stats.storage_wait += for_storage;
  system::thread_stats.peer_wait += ended - began - for_storage;
}

std::int64_t Borrower::window() const {
  if (!with_files()) return horizon_;
  return std::clamp(kWindowBytes / (typical_bytes_.value_or(kWindowBytes) + 1), kSmallestWindow,
                    horizon_);
}

void Borrower::ask_soon() {
  const bool is_due = urgent_ != nullptr || outstanding_ < window() / 2;
  if (unasked_.empty() || !is_due || std::exchange(is_asking_, true)) return;
  peers_.loop.post([self = shared_from_this()] { self->ask(); });
}

void Borrower::ask() {
  const std::lock_guard lock(mutex_);
  is_asking_ = false;
  std::map<int, Loans> by_owner;
  while (!unasked_.empty() && (urgent_ != nullptr || outstanding_ < window())) {
    const auto loan = unasked_.front().lock();
    unasked_.pop_front();
    if (loan.get() == urgent_) urgent_ = nullptr;
    if (!loan || loan->is_settled) continue;
    ++outstanding_;
    loan->outstanding.reset(&outstanding_);
    by_owner[loan->owner].push_back(loan);
  }
  for (const auto& [owner, loans] : by_owner) {
    const std::ptrdiff_t most = with_files() ? kFilesPerRequest : std::ssize(loans);
    for (auto first = loans.begin(); first != loans.end();) {
      const auto last = first + std::min(most, loans.end() - first);
      ask_owner(owner, {std::exchange(first, last), last});
    }
  }
  changed_.notify_all();
}

void Borrower::ask_owner(int owner, const Loans& loans) {
  const auto now = Clock::now();
  if (now < paused_until_[owner] || !peers_.timeouts.note_question(owner, now)) {
    // These take no memory, and must not keep storage from being read ahead.
    for (const auto& weak : loans) {
      if (const auto loan = weak.lock()) loan->outstanding.reset();
    }
    ask_soon();
    deny(loans);
    return;
  }
  proto::PeerRequest request;
  proto::PeerRequest::Borrow& borrow = *request.mutable_borrow() = options_.request;
  // An owner with another listing would list the files again for each request.
  if (with_other_listing_.contains(owner)) borrow.clear_dataset();
  if (options_.max_age && copy_check_.has_same_versions(owner)) {
    borrow.set_max_age_ticks(options_.max_age().count());
  }
  borrow.mutable_new_indexes()->Swap(&new_indexes_[owner]);
  const auto asked = std::make_shared<Loans>();
  const cache::Ticks ticks = cache::ticks_now();
  for (const auto& weak : loans) {
    const auto loan = weak.lock();
    if (!loan) continue;
    loan->asked = now;
    loan->asked_ticks = ticks;
    loan->request = asked;
    asked->push_back(loan);
    to_proto(loan->source, *borrow.add_sources());
    borrow.add_are_slices(loan->source.is_slice);
    const auto& shard = loan->source.file;
    borrow.add_shard_versions(shard ? shard->status().version : storage::kNoVersion);
  }
  ++peers_.counters.peer_requests;
  peers_.ask(owner, std::move(request),
             [weak = weak_from_this(), &timeouts = peers_.timeouts, owner, now, asked](
                 proto::PeerReply& reply, std::vector<Attachment>& attachments) {
               timeouts.note_answer(owner, now);
               if (const auto self = weak.lock()) {
                 self->settle(owner, *asked, reply, attachments);
               }
             });
}

void Borrower::settle(int owner, const Loans& loans, proto::PeerReply& reply,
                      std::vector<Attachment>& attachments) {
  const std::lock_guard lock(mutex_);
  // After a restart, the owner knows this version only once one of its own trainers is back.
  if (reply.has_other_version() && options_.is_sharded && !options_.is_restored) {
    mismatched_host_ = reply.host();
  }
  if (reply.has_other_version()) with_other_listing_.insert(owner);
  if (reply.has_failure() && !options_.is_restored) pause_asking(owner, reply.failure().message());
  auto attachment = attachments.begin();
  for (int i = 0; i < reply.lent().samples_size(); ++i) {
    auto& lent = *reply.mutable_lent()->mutable_samples(i);
    cache::Loaded loaded{.status = {storage::Kind::kFile,
                                    {.size_bytes = lent.file_bytes(),
                                     .modified_nanoseconds = lent.modified_nanoseconds()},
                                    lent.version(),
                                    lent.device(),
                                    lent.is_shared()},
                         .index_digest = lent.index().digest(),
                         .index_marks = std::move(*lent.mutable_index()->mutable_marks())};
    if (lent.is_attached()) {
      loaded.origin = system::Origin::kPeer;
      loaded.holder = std::move(attachment->keeper);
      loaded.bytes = attachment++->bytes;
      const std::int64_t size_bytes = std::ssize(loaded.bytes);
      typical_bytes_ = (15 * typical_bytes_.value_or(size_bytes) + size_bytes) / 16;
      ++peers_.counters.files_borrowed;
    }
    peers_.counters.indexes_borrowed += loaded.index_marks.empty() ? 0 : 1;
    peers_.counters.bytes_borrowed += std::ssize(loaded.bytes) + std::ssize(loaded.index_marks);
    const auto loan = loans[i].lock();
    if (!loan || loan->is_settled) continue;
    if (reply.has_own_copy() || options_.is_own_copy) loan->other_host = reply.host();
    loan->has_other_listing = with_other_listing_.contains(owner);
    const auto now = Clock::now();
    const std::chrono::duration<double> taken = now - loan->asked.value_or(now);
    loan->storage_part = reply.lent().storage_seconds() / std::max(taken.count(), 1e-6);
    loan->is_settled = lent.is_attached();
    loaded.key = loan->key;
    loaded.is_anothers = true;
    loaded.is_trusted = lent.is_trusted();
    loaded.seen = loan->asked_ticks - cache::Ticks(lent.age_ticks());
    loan->result = std::move(loaded);
  }
  deny(loans);
  // Where owners keep no files, the window only decides how far ahead storage is read.
  if (!typical_bytes_ && reply.has_lent()) typical_bytes_ = kWindowBytes / kWindowSamples;
  ask_soon();
}

void Borrower::deny(const Loans& loans) {
  for (const auto& weak : loans) {
    const auto loan = weak.lock();
    if (loan && !std::exchange(loan->is_settled, true)) loan->when_denied();
  }
  changed_.notify_all();
}

void Borrower::check_copy(const Loan& loan, cache::Loaded& loaded) {
  const CopyCheck::Result result = copy_check_.check(
      loan.source, {loan.owner, !loan.other_host.empty(), loan.has_other_listing}, loaded);
  if (result == CopyCheck::Result::kSame) return;
  loaded.holder.reset();
  if (result == CopyCheck::Result::kDoubtful) return;
  if (!loan.other_host.empty()) {
    fail<ConfigError>(
        "{} sees other data than {}: their copies of {} differ; copy the dataset again",
        host_name(), loan.other_host, loan.source.location);
  }
  const std::lock_guard lock(mutex_);
  pause_asking(loan.owner, loan.source.location + " is another file there");
}

void Borrower::pause_asking(int owner, const std::string& cause) {
  if (std::exchange(paused_until_[owner], Clock::now() + kRetryAfter) == Clock::time_point()) {
    spdlog::warn("reading the files of daemon {} directly: {}", owner, cause);
  }
}

}  // namespace stoker::cluster
