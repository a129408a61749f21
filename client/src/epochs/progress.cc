#include "client/src/epochs/progress.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "common/fail.h"

namespace stoker {
namespace {

std::int64_t epoch_after(const Progress::Mark& mark) {
  return std::max(mark.cursor.epoch + 1, mark.following_epoch.value_or(0));
}

}  // namespace

Progress::Mark Progress::mark() const {
  Mark mark = mark_;
  if (!shares_epochs_ && !is_chosen_ && next_start_.epoch > mark.cursor.epoch + 1) {
    mark.following_epoch = next_start_.epoch;
  }
  return mark;
}

void Progress::set_epoch(std::int64_t epoch) {
  constexpr std::int64_t kMaxEpoch = std::numeric_limits<std::int32_t>::max();
  if (epoch < 0 || epoch > kMaxEpoch) {
    fail<ConfigError>("the epoch is {}, but must be from 0 to {}", epoch, kMaxEpoch);
  }
  is_chosen_ = true;
  if (restored_ && restored_->cursor.epoch != epoch) restored_.reset();
  next_start_ = restored_ ? restored_->cursor : Cursor{epoch, 0};
  if (epoch == mark_.cursor.epoch) return;
  mark_ = {next_start_};
  for (auto& [number, pass] : passes_) pass.is_outdated = true;
}

void Progress::restore(const Mark& mark) {
  // Whatever another world size or batch size could still make of a finished epoch, it is over.
  constexpr std::int64_t kAll = std::numeric_limits<std::int64_t>::max();
  const std::int64_t epoch = mark.cursor.epoch;
  const bool was_set = is_chosen_ && next_start_.epoch == epoch;
  restored_ = mark_ = mark;
  if (mark.finished) restored_->cursor.consumed = kAll;
  next_start_ = mark.finished && !was_set ? Cursor{epoch_after(mark), 0} : restored_->cursor;
  passes_.clear();
  unfinished_passes_ = 0;
}

std::optional<Progress::Mark> Progress::resumed() const {
  const bool is_resumed = restored_ && restored_->cursor == next_start_ && !restored_->finished;
  return is_resumed && next_start_.consumed > 0 ? restored_ : std::nullopt;
}

std::uint64_t Progress::begin_pass(bool is_within_loop) {
  Pass& pass = passes_[++latest_pass_];
  if (restored_ && restored_->cursor == next_start_) {
    pass.mark = *restored_;
    if (pass.mark.finished) pass.mark.cursor = mark_.cursor;
  } else {
    restored_.reset();
    pass.mark = {next_start_};
  }
  if (!shares_epochs_ && !is_chosen_) {
    next_start_ = {epoch_after(pass.mark), 0};
    restored_.reset();
  }
  const Pass* leader = find(leader_);
  if (leader != nullptr && !leader->is_outdated && is_within_loop) {
    pass.enclosing = leader_;
  } else if (leader == nullptr || leader->is_outdated || leader->mark.finished ||
             leader->batches < 2) {
    lead(latest_pass_);
    ++unfinished_passes_;
  }
  return latest_pass_;
}

void Progress::advance(std::uint64_t number, const Mark& mark) {
  Pass* pass = find(number);
  if (pass == nullptr || (pass->batches > 0 && pass->mark.finished)) return;
  pass->mark = mark;
  ++pass->batches;
  if (find(pass->enclosing) != nullptr) return;
  if (pass->is_outdated && number != leader_) return;

  const Pass* leader = find(leader_);
  const bool is_second_in_a_row = std::exchange(last_advanced_, number) == number;
  const bool overtakes_peek =
      leader != nullptr && leader->batches < 2 && number < leader_ && !leader->mark.finished;
  // So short a pass never has a second batch.
  const bool is_whole = mark.finished && number == latest_pass_;
  if (number == leader_ || is_second_in_a_row || overtakes_peek || is_whole) lead(number);
  if (!mark.finished) return;

  if (!is_chosen_ && mark.cursor.epoch >= next_start_.epoch)
    next_start_ = {mark.cursor.epoch + 1, 0};
  if (number != leader_) return;
  unfinished_passes_ = 0;
  restored_.reset();
  next_start_.consumed = 0;
  // One whole pass may be an evaluation within a loop. Two show an iterator that was put aside.
  for (auto& [other_number, other] : passes_) {
    if (other_number != number && !is_chosen_ && ++other.overtaken == 2) other.is_outdated = true;
  }
}

void Progress::end_pass(std::uint64_t number) {
  const auto ended = passes_.extract(number);
  if (!ended || number != leader_ || ended.mapped().mark.finished) return;
  const Pass* former = find(ended.mapped().former_leader);
  if (former == nullptr || former->is_outdated || former->batches < ended.mapped().batches) return;
  // After its last batch, only a pass of a single batch counts as a peek within its loop.
  if (former->mark.finished && ended.mapped().batches > 1) return;
  leader_ = ended.mapped().former_leader;
  mark_ = former->mark;
  unfinished_passes_ = std::min(unfinished_passes_, former->mark.finished ? 0 : 1);
}

Progress::Pass* Progress::find(std::uint64_t number) {
  const auto found = passes_.find(number);
  return found == passes_.end() ? nullptr : &found->second;
}

void Progress::lead(std::uint64_t number) {
  Pass& pass = passes_.at(number);
  if (number != leader_) pass.former_leader = std::exchange(leader_, number);
  mark_ = pass.mark;
}

}  // namespace stoker
