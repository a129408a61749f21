#pragma once
// A stream asks for its coming sources in bursts: when half of its window has been used, it asks
// each owner for the next half. One mutex guards a borrower and its loans.

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "server/cache/source_cache.h"
#include "server/cluster/cluster.h"
#include "server/cluster/copy_check.h"
#include "server/cluster/peer_timeouts.h"
#include "server/system/counters.h"

namespace stoker::cluster {

/// Gets one stream's files and seek indexes from the daemons that own them.
class Borrower : public std::enable_shared_from_this<Borrower> {
 public:
  struct Peers {
    system::EventLoop& loop;
    int daemons;
    /// As Cluster::ask().
    std::function<void(int peer, proto::PeerRequest, Cluster::OnReply)> ask;
    PeerTimeouts& timeouts;
    system::Counters& counters;
  };

  struct Options {
    /// What all requests have in common: all but their sources and indexes.
    proto::PeerRequest::Borrow request;
    int batch_size = 1;
    /// Ranks divide the dataset among them, and so must agree on its listing.
    bool is_sharded = false;
    /// From a trainer's snapshot, which the other daemons' trainers may not have brought yet.
    bool is_restored = false;
    /// This node is known to read another copy of the dataset than the leader does.
    bool is_own_copy = false;
    /// As SourceCache::max_age(). Without it, a lender asks storage about every file.
    std::function<cache::Ticks()> max_age;
  };

  /// The request for one source. Dropping it cancels the request.
  struct Loan;

  /// How long an owner is not asked after it has failed, or has lent a different file.
  static constexpr std::chrono::seconds kRetryAfter{30};

  Borrower(Peers peers, Options options);

  /// How many samples it would like to know in advance.
  std::int64_t horizon() const { return horizon_; }
  bool with_files() const { return options_.request.with_files(); }

  /// On the event loop, in the order of need. `when_denied` is called on some thread if the file
  /// turns out to have to be read here.
  std::shared_ptr<Loan> want(storage::Source source, std::function<void()> when_denied);

  /// On a worker. Waits as long as is reasonable, and gives what has come, which may be nothing.
  /// Throws ConfigError if the lender sees other data than this node.
  cache::Loaded collect(Loan& loan);

 private:
  using Loans = std::vector<std::weak_ptr<Loan>>;

  /// Takes a loan off `outstanding_` when it is collected or dropped.
  struct Decrement {
    void operator()(std::atomic<std::int64_t>* count) const { --*count; }
  };

  std::int64_t window() const;
  void ask_soon();
  void ask();
  void ask_owner(int owner, const Loans& loans);
  void settle(int owner, const Loans& loans, proto::PeerReply& reply,
              std::vector<Attachment>& attachments);
  void await(Loan& loan, std::unique_lock<std::mutex>& lock);
  void deny(const Loans& loans);
  /// Drops the file unless it is what this node would have read.
  void check_copy(const Loan& loan, cache::Loaded& loaded);
  void pause_asking(int owner, const std::string& cause);

  const Peers peers_;
  const Options options_;
  const std::int64_t horizon_;
  /// Loans asked for and not yet collected. Atomic, since they are dropped without the mutex.
  std::atomic<std::int64_t> outstanding_ = 0;
  CopyCheck copy_check_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::weak_ptr<Loan>> unasked_;
  /// A worker waits for this one, so it is asked for whatever the window.
  const Loan* urgent_ = nullptr;
  bool is_asking_ = false;
  /// The mean size of the last files that were lent. Until some have come, they may be huge.
  std::optional<std::int64_t> typical_bytes_;
  /// Of an owner that has another version of the dataset, while ranks share it out.
  std::string mismatched_host_;
  std::set<int> with_other_listing_;
  /// Both by owner.
  std::map<int, google::protobuf::RepeatedPtrField<proto::SeekIndex>> new_indexes_;
  std::map<int, PeerTimeouts::Time> paused_until_;
};

}  // namespace stoker::cluster
