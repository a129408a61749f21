#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "common/schedule.h"

namespace stoker {

/// Which epoch the next pass is, and how far the trainer has come.
///
/// Each pass of an unsharded loader is a new epoch. A sharded one moves on only at a pass's end, so
/// that a peek on one rank cannot split the ranks. Once an epoch has been set, only that decides.
///
/// Several passes may be open: a loop, a peek within it, an iterator that was put aside. One of
/// them leads, and its position is the loader's. A pass that is known to lie within the leader's
/// loop never leads. Any other takes the lead with its second batch in a row, or at once from one
/// that is not under way; when a brief one is dropped, the lead goes back.
class Progress {
 public:
  struct Mark {
    Cursor cursor;
    /// The epoch's last batch has been handed over.
    bool finished = false;
    /// Of the epoch's indices, if a sampler in the trainer gave them.
    std::optional<std::uint64_t> sampled_digest;
    /// Of the batches up to the cursor, if an iterable dataset gave them.
    std::optional<std::uint64_t> batches_digest;
    /// The epoch of the pass after this one, if peeks have used up some.
    std::optional<std::int64_t> following_epoch;
  };

  explicit Progress(bool shares_epochs) : shares_epochs_(shares_epochs) {}

  /// What a resume state records.
  Mark mark() const;
  Cursor next_start() const { return next_start_; }
  bool is_chosen() const { return is_chosen_; }

  void set_epoch(std::int64_t epoch);
  void restore(const Mark& mark);

  /// The state that the next pass goes on from, if it was restored within its epoch.
  std::optional<Mark> resumed() const;
  /// Begins a pass at next_start(), and returns its number.
  std::uint64_t begin_pass(bool is_within_loop);
  void advance(std::uint64_t number, const Mark& mark);
  /// The trainer has seen its end, or has dropped it.
  void end_pass(std::uint64_t number);

  /// Whether the latest pass repeats an epoch that two in a row have broken off.
  bool is_stuck() const {
    return shares_epochs_ && !is_chosen_ && unfinished_passes_ == 3 && leader_ == latest_pass_;
  }

 private:
  struct Pass {
    Mark mark;
    std::int64_t batches = 0;
    /// Training has gone on to another epoch without it.
    bool is_outdated = false;
    /// Whole passes of others, since it began.
    int overtaken = 0;
    /// The loop that it began in, or 0.
    std::uint64_t enclosing = 0;
    /// The one that led when it took the lead.
    std::uint64_t former_leader = 0;
  };

  /// Null unless that pass is open.
  Pass* find(std::uint64_t number);
  void lead(std::uint64_t number);

  bool shares_epochs_;
  bool is_chosen_ = false;
  Mark mark_;
  Cursor next_start_;
  /// Until its epoch has been finished or left.
  std::optional<Mark> restored_;
  std::map<std::uint64_t, Pass> passes_;
  std::uint64_t latest_pass_ = 0;
  std::uint64_t leader_ = 0;
  std::uint64_t last_advanced_ = 0;
  int unfinished_passes_ = 0;
};

}  // namespace stoker
