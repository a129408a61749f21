#pragma once

// How long a worker waits for a peer before it reads the file itself. Too short a wait reads files
// twice just when storage is the bottleneck; too long a one lets one sick node slow the job.
//
// So an answer is due after a fixed time, plus twice what this daemon has lately taken to answer
// others. Waiting beyond that draws on the peer's allowance, which refills slowly. A peer that has
// been silent for the whole allowance is not asked until it answers.

#include <chrono>
#include <mutex>
#include <set>
#include <vector>

namespace stoker::cluster {

/// Thread-safe.
class PeerTimeouts {
 public:
  using Clock = std::chrono::steady_clock;
  using Time = Clock::time_point;

  static constexpr std::chrono::milliseconds kPrompt{100};
  static constexpr std::chrono::seconds kAllowance{2};
  static constexpr std::chrono::seconds kLongestUsualAnswer{5};
  /// The allowance regains one second in this many.
  static constexpr int kRefillDivisor = 50;

  explicit PeerTimeouts(int daemons) : peers_(daemons) {}

  void note_own_answer(Time asked, Time now);
  /// False if the peer is not worth asking. Otherwise note_answer() must follow its answer.
  bool note_question(int peer, Time now);
  void note_answer(int peer, Time asked, Time now = Clock::now());
  Time last_answer(int peer);

  Time deadline(int peer, Time asked, Time now);
  /// Workers that wait side by side are charged once.
  void note_wait(int peer, Time asked, Time began, Time now);

 private:
  struct Peer {
    std::multiset<Time> unanswered;
    /// As of `charged_until`.
    Clock::duration allowance = kAllowance;
    Time charged_until;
    Time last_answer;

    Clock::duration allowance_at(Time now) const;
  };

  Clock::duration usual_wait(Time now) const;

  std::mutex mutex_;
  std::vector<Peer> peers_;
  /// The longest that this daemon has lately taken to answer. It decays from `own_answer_at_` on.
  Clock::duration own_answer_{};
  Time own_answer_at_;
};

}  // namespace stoker::cluster
