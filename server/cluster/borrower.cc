#include "server/cluster/borrower.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/environment.h"
#include "common/fail.h"
#include "server/system/threads.h"

namespace stoker {
namespace {

using Clock = Patience::Clock;

constexpr std::int64_t kWindowSamples = 512;
constexpr std::int64_t kWindowSamplesPerOwner = 16;
constexpr std::int64_t kWindowBytes = std::int64_t{128} << 20;
constexpr std::int64_t kSmallestWindow = 16;
constexpr int kComparedFiles = 32;
/// They pile up only while their owner is silent.
constexpr int kMaxLearnt = 4096;

}  // namespace

struct Borrower::Loan {
  std::int64_t sample = 0;
  std::function<void()> when_denied;
  std::optional<Clock::time_point> asked;
  /// Those that the same request asks for.
  std::shared_ptr<const Loans> request;
  std::shared_ptr<void> outstanding;
  bool is_settled = false;
  /// Of the time until the answer came. That much of a wait is not the network's fault.
  double storage_part = 0;
  Loaded result;
  /// Set if it has another copy of the dataset than this node.
  std::string other_host;
};

Borrower::Borrower(Peers peers, const proto::Pipeline& pipeline,
                   std::shared_ptr<const SampleStore> store)
    : peers_(peers),
      store_(std::move(store)),
      horizon_(std::max({kWindowSamples, std::int64_t{2} * pipeline.share().batch_size(),
                         kWindowSamplesPerOwner * peers.cluster.size()})),
      is_sharded_(pipeline.share().world_size() > 1) {
  *form_.mutable_dataset() = pipeline.dataset();
  form_.set_fingerprint(store_->dataset().fingerprint());
  form_.set_with_files(pipeline.cache() <= proto::CACHE_ENCODED);
}

std::shared_ptr<Borrower::Loan> Borrower::want(std::int64_t sample,
                                               std::function<void()> when_denied) {
  auto loan = std::make_shared<Loan>(Loan{sample, std::move(when_denied)});
  const std::lock_guard lock(mutex_);
  unasked_.push_back(loan);
  ask_soon();
  return loan;
}

Loaded Borrower::collect(Loan& loan) {
  const int owner = owner_of(loan.sample, peers_.cluster.size());
  std::unique_lock lock(mutex_);
  // Making an index anew costs less than waiting for one.
  if (with_files()) await(loan, lock);
  if (!dissenting_host_.empty()) {
    fail<ConfigError>(
        "{} sees other data than {} in {}, so their ranks' shares would overlap; leave the files "
        "unchanged while the job starts",
        host_name(), dissenting_host_, store_->dataset().name());
  }
  loan.is_settled = true;
  loan.outstanding.reset();
  Loaded loaded = std::move(loan.result);
  ask_soon();
  lock.unlock();
  thread_effort.peer_bytes += loaded.bytes.size() + loaded.index_marks.size();

  if (loaded.file && !loan.other_host.empty()) {
    // Pixels that are kept of it will be checked against the local file.
    loaded.version = store_->dataset().image_version(loan.sample);
    check_against_own_copy(loan, loaded.bytes);
  }
  loaded.share_index = [this, owner, sample = loan.sample](std::uint64_t digest, Bytes marks) {
    const std::lock_guard learning(mutex_);
    if (learnt_[owner].size() >= kMaxLearnt) return;
    proto::SeekIndex& index = *learnt_[owner].Add();
    index.set_sample(sample);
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
  const int owner = owner_of(loan.sample, peers_.cluster.size());
  const Blocking blocking;
  const auto began = Clock::now();
  // The deadline moves with what this daemon learns of the storage meanwhile.
  for (auto now = began; !loan.is_settled; now = Clock::now()) {
    const auto deadline = peers_.patience.deadline(owner, *loan.asked, now);
    if (now < deadline) {
      changed_.wait_until(lock, deadline);
      continue;
    }
    peers_.counters.late_loans += std::ssize(*loan.request);
    deny(*loan.request);
  }
  const auto ended = Clock::now();
  peers_.patience.note_wait(owner, *loan.asked, began, ended);
  const auto for_storage =
      std::chrono::duration_cast<Clock::duration>((ended - began) * loan.storage_part);
  thread_effort.storage_wait += for_storage;
  thread_effort.peer_wait += ended - began - for_storage;
}

std::int64_t Borrower::window() const {
  if (!with_files()) return horizon_;
  return std::clamp(kWindowBytes / (typical_bytes_.value_or(kWindowBytes) + 1), kSmallestWindow,
                    horizon_);
}

void Borrower::ask_soon() {
  const bool is_due = urgent_ != nullptr || outstanding_.use_count() <= window() / 2;
  if (unasked_.empty() || !is_due || std::exchange(is_asking_, true)) return;
  peers_.loop.post([self = shared_from_this()] { self->ask(); });
}

void Borrower::ask() {
  const std::lock_guard lock(mutex_);
  is_asking_ = false;
  std::map<int, Loans> by_owner;
  while (!unasked_.empty() && (urgent_ != nullptr || outstanding_.use_count() <= window())) {
    const auto loan = unasked_.front().lock();
    unasked_.pop_front();
    if (loan.get() == urgent_) urgent_ = nullptr;
    if (!loan || loan->is_settled) continue;
    loan->outstanding = outstanding_;
    by_owner[owner_of(loan->sample, peers_.cluster.size())].push_back(loan);
  }
  for (const auto& [owner, loans] : by_owner) ask_owner(owner, loans);
  changed_.notify_all();
}

void Borrower::ask_owner(int owner, const Loans& loans) {
  const auto now = Clock::now();
  if (unable_.contains(owner) || !peers_.patience.note_question(owner, now)) {
    // These take no memory, and must not keep storage from being read ahead.
    for (const auto& weak : loans) {
      if (const auto loan = weak.lock()) loan->outstanding.reset();
    }
    ask_soon();
    deny(loans);
    return;
  }
  proto::PeerRequest request;
  proto::PeerRequest::Borrow& borrow = *request.mutable_borrow() = form_;
  borrow.mutable_learnt()->Swap(&learnt_[owner]);
  const auto asked = std::make_shared<Loans>();
  for (const auto& weak : loans) {
    const auto loan = weak.lock();
    if (!loan) continue;
    loan->asked = now;
    loan->request = asked;
    asked->push_back(loan);
    borrow.add_samples(loan->sample);
  }
  ++peers_.counters.peer_requests;
  peers_.cluster.ask(owner, std::move(request),
                     [weak = weak_from_this(), &patience = peers_.patience, owner, now, asked](
                         proto::PeerReply& reply, std::vector<Attachment>& attachments) {
                       patience.note_answer(owner, now);
                       if (const auto self = weak.lock()) {
                         self->settle(owner, *asked, reply, attachments);
                       }
                     });
}

void Borrower::settle(int owner, const Loans& loans, proto::PeerReply& reply,
                      std::vector<Attachment>& attachments) {
  const std::lock_guard lock(mutex_);
  // After a restart, the owner knows this version only once one of its own trainers is back.
  const bool is_early = reply.has_other_version() && store_->is_restored;
  if (reply.has_other_version() && is_sharded_ && !is_early) {
    dissenting_host_ = reply.host();
  } else if (reply.has_failure() && !is_early && unable_.insert(owner).second) {
    spdlog::warn("reading the files of rank {} directly: {}", owner, reply.failure().message());
  }
  auto attachment = attachments.begin();
  for (int i = 0; i < reply.lent().samples_size(); ++i) {
    auto& lent = *reply.mutable_lent()->mutable_samples(i);
    Loaded loaded{.version = lent.stamp(),
                  .index_digest = lent.index().digest(),
                  .index_marks = std::move(*lent.mutable_index()->mutable_marks())};
    if (lent.is_attached()) {
      loaded.origin = Origin::kPeer;
      loaded.file = std::move(attachment->keeper);
      loaded.bytes = attachment++->bytes;
      const std::int64_t size_bytes = std::ssize(loaded.bytes);
      typical_bytes_ = (15 * typical_bytes_.value_or(size_bytes) + size_bytes) / 16;
      ++peers_.counters.files_borrowed;
    }
    peers_.counters.indexes_borrowed += loaded.index_marks.empty() ? 0 : 1;
    peers_.counters.bytes_borrowed += std::ssize(loaded.bytes) + std::ssize(loaded.index_marks);
    const auto loan = loans[i].lock();
    if (!loan || loan->is_settled) continue;
    if (reply.has_own_copy() || store_->is_own_copy) loan->other_host = reply.host();
    const auto now = Clock::now();
    const std::chrono::duration<double> taken = now - loan->asked.value_or(now);
    loan->storage_part = reply.lent().storage_seconds() / std::max(taken.count(), 1e-6);
    loan->is_settled = lent.is_attached();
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

// The listing compares only names. A local disk can afford a few reads, and a stat for the rest.
void Borrower::check_against_own_copy(const Loan& loan, Bytes lent) {
  const Dataset& dataset = store_->dataset();
  if (dataset.image_bytes(loan.sample) == std::ssize(lent) &&
      (copies_compared_ >= kComparedFiles || ++copies_compared_ > kComparedFiles ||
       std::ranges::equal(dataset.read_image(loan.sample).bytes(), lent))) {
    return;
  }
  fail<ConfigError>("{} sees other data than {}: their copies of {} differ; copy the dataset again",
                    host_name(), loan.other_host, dataset.path(loan.sample));
}

}  // namespace stoker
