#pragma once
// How cache="auto" spends its room. Per byte, packing a JPEG saves several times as much as keeping
// its pixels, so pixels get only what packing all the others leaves. The file itself saves little
// on a fast disk, and its fresh memory would slow the first epoch. But where reads are costly, all
// files are held in some form before any is held in a larger one.
//
// The arena cannot give a single item's memory back. So unless there is room for both, a source
// gets only its final form, which a hash of its key chooses.

#include <chrono>
#include <cstdint>
#include <mutex>

namespace stoker::cache {

enum class Form : std::uint8_t { kNone, kFile, kPacked, kPixels };

struct SourceSizes {
  std::size_t file_bytes = 0;
  bool can_be_packed = false;
  std::size_t pixel_bytes = 0;
};

/// For one dataset and one way of preparing its pixels. Thread-safe.
class RoomPlan {
 public:
  struct Situation {
    /// For each source, after its index and any file that is kept for other daemons.
    double room_bytes = 0;
    /// The part of the files that is not kept for other daemons anyway.
    double unlent_share = 1;
    /// They come from another daemon.
    bool are_reads_remote = false;
    double sources = 0;
    /// For each source, what the arena may leave unused.
    double slack_bytes = 0;
  };

  struct Choice {
    Form form = Form::kNone;
    /// There is room for the file beside it, and a reason.
    bool keeps_file = false;
    /// There is room for the packed form and the pixels.
    bool has_room_for_all = false;
    /// Getting the file again would cost more than making that form.
    bool are_reads_costly = false;
    /// All the pixels take so little time that there is no point in waiting.
    bool is_small = false;
    /// Packing would take room from pixels that save more.
    bool skips_packing = false;
  };

  /// Also learns the dataset's sizes from these.
  Choice choose(std::uint64_t key, const SourceSizes& sizes, const Situation& situation);
  /// For the levels below "auto": whether another daemon's source is kept in that form. Also
  /// learns.
  bool keeps_borrowed(std::uint64_t key, std::size_t file_bytes, Form form,
                      const Situation& situation);
  /// As Choice::keeps_file, and true until it knows better.
  bool keeps_files(const Situation& situation) const;
  double mean_file_bytes() const;

  void note_packing(std::size_t file_bytes, std::size_t packed_bytes);
  void note_read(std::chrono::duration<double> wait, bool is_shared);

 private:
  /// Of all values at first, and later of the last few thousand.
  class Mean {
   public:
    void add(double value);
    double get() const { return mean_; }

   private:
    double count_ = 0;
    double mean_ = 0;
  };

  double packing_ratio() const;
  bool are_reads_costly(const Situation& situation) const;
  bool are_files_worth_room(const Situation& situation) const;

  mutable std::mutex mutex_;
  /// All guarded by mutex_.
  Mean file_bytes_;
  Mean packable_bytes_;
  Mean pixel_bytes_;
  Mean before_packing_;
  Mean after_packing_;
  /// A share, since a few long waits may be for the system's memory and not for storage.
  Mean slow_reads_;
  bool has_shared_files_ = false;
};

}  // namespace stoker::cache
