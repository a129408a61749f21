#pragma once

// A stream asks for its coming samples in bursts: when half of its window has been used, it sends
// one request to each owner for the next half. One mutex guards a borrower and its loans.

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "server/cache/sample_source.h"
#include "server/cluster/cluster.h"
#include "server/cluster/patience.h"
#include "server/system/counters.h"

namespace stoker {

/// Gets one stream's files and seek indexes from the daemons that own them.
class Borrower : public std::enable_shared_from_this<Borrower> {
 public:
  struct Peers {
    EventLoop& loop;
    Cluster& cluster;
    Patience& patience;
    Counters& counters;
  };
  /// One sample that is wanted. Dropping it cancels that.
  struct Loan;

  Borrower(Peers peers, const proto::Pipeline& pipeline, std::shared_ptr<const SampleStore> store);

  /// How many samples it would like to know in advance.
  std::int64_t horizon() const { return horizon_; }
  bool with_files() const { return form_.with_files(); }
  /// On the event loop, in the order of need. `when_denied` is called on some thread if the file
  /// turns out to have to be read here.
  std::shared_ptr<Loan> want(std::int64_t sample, std::function<void()> when_denied);
  /// On a worker. Waits as long as is reasonable, and gives what has come, which may be nothing.
  /// Throws ConfigError if the lender sees other data than this node.
  Loaded collect(Loan& loan);

 private:
  using Loans = std::vector<std::weak_ptr<Loan>>;

  std::int64_t window() const;
  void ask_soon();
  void ask();
  void ask_owner(int owner, const Loans& loans);
  void settle(int owner, const Loans& loans, proto::PeerReply& reply,
              std::vector<Attachment>& attachments);
  void await(Loan& loan, std::unique_lock<std::mutex>& lock);
  void deny(const Loans& loans);
  void check_against_own_copy(const Loan& loan, Bytes lent);

  const Peers peers_;
  const std::shared_ptr<const SampleStore> store_;
  /// What all requests have in common.
  proto::PeerRequest::Borrow form_;
  const std::int64_t horizon_;
  const bool is_sharded_;
  /// Each loan that has been asked for and not yet collected holds a copy.
  const std::shared_ptr<void> outstanding_ = std::make_shared<int>();
  std::atomic<int> copies_compared_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::weak_ptr<Loan>> unasked_;
  /// A worker waits for this one, so it is asked for whatever the window.
  const Loan* urgent_ = nullptr;
  bool is_asking_ = false;
  /// The mean size of the last files that were lent. Until some have come, they may be huge.
  std::optional<std::int64_t> typical_bytes_;
  /// Of an owner that has another version of the dataset, while ranks share it out.
  std::string dissenting_host_;
  /// By owner.
  std::map<int, google::protobuf::RepeatedPtrField<proto::SeekIndex>> learnt_;
  /// The owners that cannot open the dataset.
  std::set<int> unable_;
};

}  // namespace stoker
