#pragma once

// Back pressure is one rule: batches in the making plus tickets not yet released never outnumber
// the ring's slots. A ring that is too small, or of which a forked child may be reading a slot, is
// replaced as a whole, and lives on until its slots' holders let go.

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "proto/protocol.pb.h"
#include "server/stream/batch_job.h"
#include "server/stream/planner.h"

namespace stoker {

/// One trainer's flow of batches. For the event loop only.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  struct Outlet {
    std::function<void(const proto::DaemonMessage&, Descriptor)> send;
    /// The stream cannot go on.
    std::function<void(std::exception_ptr)> abort;
  };

  /// These three throw if the client asks for something impossible.
  Stream(Workshop& workshop, std::shared_ptr<const SamplePipeline> pipeline,
         std::optional<int> numa_node, Outlet outlet);
  void seek(const proto::Seek& seek);
  void release(const proto::Release& release);
  void park(bool keeps_ring);
  ~Stream();

  void note_usage(const proto::Usage& usage) { gauges_.note_usage(usage); }
  /// Once in each of the pool's check intervals.
  void check_for_stall();
  void report(proto::StreamStatus& status) const;

 private:
  void drop_jobs();
  void advance();
  void deliver(BatchJob& job);
  void begin_round(const std::shared_ptr<BatchJob>& job);
  /// If not, it has one made.
  bool has_ring_for(const Shapes& shapes, int rows);
  void make_ring(std::size_t slot_bytes, std::size_t aside_bytes);

  Workshop& workshop_;
  std::shared_ptr<const SamplePipeline> pipeline_;
  Outlet outlet_;
  std::size_t slot_count_;
  /// The trainer's, if it is bound to one.
  std::optional<int> numa_node_;
  std::shared_ptr<WorkerPool::Lane> lane_;
  std::shared_ptr<Borrower> borrower_;

  std::uint64_t run_ = 0;
  std::shared_ptr<Planner> planner_;
  /// In the order of delivery.
  std::deque<std::shared_ptr<BatchJob>> jobs_;
  Shapes last_shapes_;

  std::shared_ptr<Ring> ring_;
  bool making_ring_ = false;
  /// The ring that the client takes batches to lie in.
  std::weak_ptr<const Ring> announced_ring_;
  /// A failed batch's ticket has no slot.
  std::map<std::uint64_t, std::shared_ptr<const Slot>> tickets_;
  std::uint64_t last_ticket_ = 0;
  std::int64_t epoch_size_ = 0;
  StreamGauges gauges_{workshop_.gauges, pipeline_->spec().threads(),
                       pipeline_->spec().dataset().python().step()};
};

}  // namespace stoker
