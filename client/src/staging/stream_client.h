#pragma once

// A thread of its own reads the socket, so that batches move on to the GPU, and slots go back,
// whatever the trainer's thread is doing. That thread never calls into the trainer's program.

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <thread>

#include "client/src/connection/connection.h"
#include "client/src/staging/stager.h"
#include "client/src/staging/stopwatch.h"
#include "common/schedule.h"

namespace stoker {

/// A batch as a Python worker has recorded it.
struct RecordedBatch {
  /// A serialised CollatedPrograms.
  std::string programs;
  /// The memory that holds their files' bytes, if any does.
  Descriptor attached;
  std::size_t attached_bytes = 0;
};

/// The batches of one open stream.
class StreamClient {
 public:
  /// How many of the loader's epochs are unfinished. The stream is parked after a while with none.
  using OpenEpochs = std::shared_ptr<const std::atomic<int>>;

  static std::shared_ptr<StreamClient> start(std::unique_ptr<Connection> connection,
                                             std::shared_ptr<Stager> stager,
                                             const Stager::Setup& setup, OpenEpochs open_epochs);

  /// Makes this the next batch. What was prefetched for another is dropped, with its errors.
  void seek(Cursor cursor, const SentSamples& samples, std::optional<std::uint64_t> pass_seed,
            std::span<const proto::Substitute> substitutes = {});
  /// Waits for the batch that is expected, and then expects `following`, where the daemon goes on
  /// by itself. Once this has thrown anything but a timeout, has_failed() is true.
  Delivery take(Cursor following, const Consumer& consumer, Seconds limit);
  StagedBatch hand_over(Delivery& delivery, const Consumer& consumer, std::optional<int> next_rows);

  /// Drops what was submitted before, and begins a new run. Returns its run_number().
  std::uint64_t begin_submitting();
  std::uint64_t run_number() const;
  void submit(Cursor cursor, const RecordedBatch& batch);
  /// As take(), for the oldest that was submitted, but the wait is the caller's to report.
  Delivery take_submitted(const Consumer& consumer, Seconds limit);

  /// For a trainer whose Python code makes or records its batches.
  void begin_own_wait(bool begins_pass);
  void end_own_wait(Cursor position, std::int64_t epoch_size, std::int64_t samples);
  void note_python(const proto::PythonUsage& batch);

  bool has_failed() const;
  /// Ends a wait on another thread.
  void fail(std::exception_ptr error);

 private:
  StreamClient(std::unique_ptr<Connection> connection, std::shared_ptr<Stager> stager,
               std::shared_ptr<const Report> report, OpenEpochs open_epochs);

  /// False if the thread is stuck in a call to the GPU, and so still needs this object.
  bool stop(std::chrono::steady_clock::time_point deadline);
  void await_delivery(const Consumer& consumer, Seconds limit);
  /// Needs mutex_. Throws the stream's error, if it has one.
  Delivery pop_delivery();
  void run();
  void exchange(std::chrono::microseconds longest_wait);
  void accept(proto::Ready& ready);
  /// Tells the daemon what is new, unless it has just done so. Returns whether any news is left.
  bool report_usage(bool at_once);
  void park_if_idle();

  const std::unique_ptr<Connection> connection_;
  const std::shared_ptr<Outbox> outbox_ = std::make_shared<Outbox>();
  const std::shared_ptr<Stager> stager_;
  const std::shared_ptr<const Report> report_;
  const OpenEpochs open_epochs_;
  /// For the stream's thread alone.
  std::shared_ptr<MappedRing> ring_;
  std::chrono::steady_clock::time_point last_report_;
  std::size_t reported_batches_ = 0;
  double reported_copy_seconds_ = report_->stats().copy_seconds;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  /// All guarded by mutex_. `expected_` is empty while the stream is parked.
  std::optional<Cursor> expected_;
  SentSamples samples_;
  std::optional<std::uint64_t> pass_seed_;
  std::int64_t sought_epoch_ = 0;
  std::uint64_t run_ = 0;
  std::deque<Delivery> queue_;
  std::chrono::steady_clock::time_point last_use_;
  Stopwatch stopwatch_;
  bool is_new_pass_ = true;
  std::int64_t own_samples_ = 0;
  std::int64_t own_epoch_size_ = 0;
  proto::PythonUsage python_;
  /// Where the trainer is, which `expected_` forgets while the stream is parked.
  Cursor position_;
  std::exception_ptr error_;
  bool has_ended_ = false;

  std::thread thread_;
};

}  // namespace stoker
