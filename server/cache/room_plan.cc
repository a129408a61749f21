#include "server/cache/room_plan.h"

#include <algorithm>

namespace stoker::cache {
namespace {

/// Of photographs, until this dataset's is known.
constexpr double kUsualPackingRatio = 1.6;
/// Longer than packing takes, and than a read from a local flash disk.
constexpr double kCostlyWaitSeconds = 500e-6;
/// Up to this many times the packed size, pixels save more for each byte.
constexpr double kSmallPixels = 2;

/// Filling so little takes a few hundredths of a second.
constexpr double kSmallBytes = 32e6;

/// From 0 to 1, and independent of which daemon owns the key.
double quantile_of(std::uint64_t key) { return static_cast<double>(key >> 40) / (1 << 24); }

/// The share of the sources that can take the larger size, if the others take the smaller.
double share_within(double room, double smaller, double larger) {
  return larger <= smaller ? 1 : (room - smaller) / (larger - smaller);
}

}  // namespace

void RoomPlan::Mean::add(double value) {
  constexpr double kMostCounted = 4096;
  count_ = std::min(count_ + 1, kMostCounted);
  mean_ += (value - mean_) / count_;
}

double RoomPlan::packing_ratio() const {
  return before_packing_.get() > 0 ? after_packing_.get() / before_packing_.get()
                                   : kUsualPackingRatio;
}

RoomPlan::Choice RoomPlan::choose(std::uint64_t key, const SourceSizes& sizes,
                                  const Situation& situation) {
  const std::lock_guard lock(mutex_);
  const auto own_file = static_cast<double>(sizes.file_bytes);
  if (own_file > 0) {
    file_bytes_.add(own_file);
    packable_bytes_.add(sizes.can_be_packed ? own_file : 0);
    pixel_bytes_.add(static_cast<double>(sizes.pixel_bytes));
  }
  const double room = situation.room_bytes;
  const double file = file_bytes_.get() * situation.unlent_share;
  const double packed = packable_bytes_.get() * packing_ratio();
  const double pixels = pixel_bytes_.get();
  Choice choice{.keeps_file = are_files_worth_room(situation),
                .has_room_for_all = file + packed + pixels <= room,
                .are_reads_costly = are_reads_costly(situation),
                .is_small = pixels * situation.sources < kSmallBytes};

  const double quantile = quantile_of(key);
  const bool skips_packing = !sizes.can_be_packed || pixels <= kSmallPixels * packed;
  choice.skips_packing = skips_packing;
  if (!choice.are_reads_costly) {
    // The lesser form is admitted until the cache is full, since the dataset may be visited in
    // part.
    choice.form = skips_packing || quantile < share_within(room, packed, pixels) ? Form::kPixels
                                                                                 : Form::kPacked;
    return choice;
  }
  const double unpackable = (file_bytes_.get() - packable_bytes_.get()) * situation.unlent_share;
  const double compact = pixels <= kSmallPixels * packed ? file : packed + unpackable;
  // What is admitted and then dropped would have to be fetched again.
  const double safe_room = room - situation.slack_bytes;
  if (quantile < share_within(safe_room, compact, pixels)) {
    choice.form = Form::kPixels;
  } else if (!skips_packing && quantile < share_within(safe_room, file, compact)) {
    choice.form = Form::kPacked;
  } else if (!situation.are_reads_remote || quantile < share_within(safe_room, 0, file)) {
    choice.form = Form::kFile;
  }
  return choice;
}

bool RoomPlan::keeps_borrowed(std::uint64_t key, std::size_t file_bytes, Form form,
                              const Situation& situation) {
  const std::lock_guard lock(mutex_);
  file_bytes_.add(static_cast<double>(file_bytes));
  const double size =
      file_bytes_.get() * (form == Form::kPacked ? packing_ratio() : situation.unlent_share);
  return quantile_of(key) < share_within(situation.room_bytes - situation.slack_bytes, 0, size);
}

bool RoomPlan::are_reads_costly(const Situation& situation) const {
  return situation.are_reads_remote || has_shared_files_ || slow_reads_.get() > 0.5;
}

bool RoomPlan::are_files_worth_room(const Situation& situation) const {
  return file_bytes_.get() * situation.unlent_share + pixel_bytes_.get() <= situation.room_bytes &&
         (are_reads_costly(situation) || file_bytes_.get() * situation.sources < kSmallBytes);
}

bool RoomPlan::keeps_files(const Situation& situation) const {
  const std::lock_guard lock(mutex_);
  return are_files_worth_room(situation);
}

double RoomPlan::mean_file_bytes() const {
  const std::lock_guard lock(mutex_);
  return file_bytes_.get();
}

void RoomPlan::note_packing(std::size_t file_bytes, std::size_t packed_bytes) {
  const std::lock_guard lock(mutex_);
  before_packing_.add(static_cast<double>(file_bytes));
  after_packing_.add(static_cast<double>(packed_bytes));
}

void RoomPlan::note_read(std::chrono::duration<double> wait, bool is_shared) {
  const std::lock_guard lock(mutex_);
  slow_reads_.add(wait.count() > kCostlyWaitSeconds ? 1 : 0);
  has_shared_files_ = has_shared_files_ || is_shared;
}

}  // namespace stoker::cache
