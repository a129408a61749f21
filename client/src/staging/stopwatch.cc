#include "client/src/staging/stopwatch.h"

#include <algorithm>

namespace stoker {
namespace {

/// No loader can have its very first batch ready, and a short job should not be judged by that.
constexpr std::chrono::seconds kStartUp{2};

}  // namespace

void Stopwatch::begin_wait(bool begins_pass) {
  wait_began_ = Clock::now();
  waiting_since_ = working_since_ ? wait_began_ : wait_began_ + kStartUp;
  if (!working_since_) return;
  const Seconds step = wait_began_ - *working_since_;
  if (!begins_pass) last_step_ = step;
  // Between passes, a trainer also validates and saves.
  usage_.set_step_seconds(usage_.step_seconds() +
                          std::min(step, last_step_.value_or(step)).count());
}

void Stopwatch::set_gpu_busy(bool is_busy) {
  if (is_busy != is_gpu_busy_) book_wait(Clock::now());
  is_gpu_busy_ = is_busy;
}

void Stopwatch::end_wait(bool counts_as_batch) {
  const auto now = Clock::now();
  book_wait(now);
  if (counts_as_batch) usage_.add_waits(static_cast<float>(Seconds(now - wait_began_).count()));
  is_gpu_busy_ = false;
  waiting_since_.reset();
  working_since_ = now;
  has_news_ = true;
}

void Stopwatch::note_hand_over(Clock::time_point began) {
  const auto now = Clock::now();
  const double seconds = Seconds(now - began).count();
  usage_.set_wait_seconds(usage_.wait_seconds() + seconds);
  usage_.set_hand_over_seconds(usage_.hand_over_seconds() + seconds);
  if (!usage_.waits().empty()) *usage_.mutable_waits()->rbegin() += static_cast<float>(seconds);
  working_since_ = now;
  has_news_ = true;
}

proto::Usage Stopwatch::take() {
  book_wait(Clock::now());
  has_news_ = false;
  return std::exchange(usage_, {});
}

void Stopwatch::book_wait(Clock::time_point now) {
  if (!waiting_since_ || now < *waiting_since_) return;
  const double seconds = Seconds(now - *waiting_since_).count();
  if (is_gpu_busy_) {
    usage_.set_step_seconds(usage_.step_seconds() + seconds);
  } else {
    usage_.set_wait_seconds(usage_.wait_seconds() + seconds);
  }
  waiting_since_ = now;
}

}  // namespace stoker
