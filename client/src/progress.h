#pragma once

#include <cstdint>
#include <optional>

#include "common/schedule.h"

namespace stoker {

/// Which epoch the next pass is, and how far the trainer has come.
///
/// Each pass of an unsharded loader is a new epoch. A sharded one moves on only at a pass's end, so
/// that a peek on one rank cannot split the ranks. Once an epoch has been set, only that decides.
class Progress {
 public:
  struct Mark {
    Cursor cursor;
    /// The epoch's last batch has been handed over.
    bool finished = false;
    /// Of the epoch's indices, if a sampler in the trainer gave them.
    std::optional<std::uint64_t> sampled_digest;
  };

  explicit Progress(bool is_sharded) : is_sharded_(is_sharded) {}

  /// What a resume state records.
  const Mark& mark() const { return mark_; }
  Cursor next_start() const { return next_start_; }

  bool is_chosen() const { return is_chosen_; }
  void set_epoch(std::int64_t epoch);
  void restore(const Mark& mark);

  /// Begins a pass at next_start(), and returns its number. Only the latest pass moves the mark.
  std::uint64_t begin_pass();
  void advance(std::uint64_t pass, const Mark& mark);
  /// Whether this pass repeats an epoch that two in a row have broken off.
  bool is_stuck() const { return is_sharded_ && !is_chosen_ && unfinished_passes_ == 3; }

 private:
  bool is_sharded_;
  bool is_chosen_ = false;
  Mark mark_;
  Cursor next_start_;
  /// Until its epoch has been finished or left.
  std::optional<Cursor> restored_;
  std::uint64_t latest_pass_ = 0;
  int unfinished_passes_ = 0;
};

}  // namespace stoker
