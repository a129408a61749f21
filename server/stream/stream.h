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
#include "server/stream/gauges.h"
#include "server/stream/worker_pool.h"
#include "server/system/event_loop.h"

namespace stoker::stream {

/// One trainer's flow of batches. For the event loop only.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  struct Callbacks {
    std::function<void(const proto::DaemonMessage&, Descriptor)> send;
    /// The stream cannot go on.
    std::function<void(std::exception_ptr)> abort;
  };

  /// `spec` says how many slots and workers it has. Throws ConfigError.
  Stream(system::EventLoop& loop, WorkerPool& workers, NodeGauges& node,
         const proto::Pipeline& spec, std::string dataset_name, std::int64_t dataset_size,
         std::optional<int> numa_node, Callbacks client);
  ~Stream();

  /// Drops what is in the making, and takes its batches from there. Each Ready echoes `run`.
  void start(std::uint64_t run, std::shared_ptr<BatchSource> source);
  std::uint64_t run() const { return run_; }
  /// Throws if the client does not hold the ticket.
  void release(const proto::Release& release);
  void park(bool keeps_ring);

  void set_trainer(int pid, const std::string& program);
  void set_epoch_size(std::int64_t size) { status_.set_epoch_size(static_cast<double>(size)); }
  void note_usage(const proto::Usage& usage);
  /// Once in each of the pool's check intervals.
  void check_for_stall();
  void report(proto::StreamStatus& status) const;

 private:
  void drop_jobs();
  void advance();
  void deliver(BatchJob& job);
  void begin_round(const std::shared_ptr<BatchJob>& job);
  /// If the ring is missing or too small, this starts making a new one.
  bool has_ring_for(const BatchJob& job);
  /// If that fails, so do the batches that need at least `needed_bytes`.
  void make_ring(std::size_t needed_bytes, std::size_t slot_bytes, std::size_t aside_bytes);

  system::EventLoop& loop_;
  WorkerPool& workers_;
  Callbacks client_;
  std::size_t slot_count_;
  int batch_size_;
  bool has_replicas_;
  /// The trainer's, if it is bound to one.
  std::optional<int> numa_node_;
  std::shared_ptr<WorkerPool::Queue> queue_;

  std::uint64_t run_ = 0;
  std::shared_ptr<BatchSource> source_;
  /// In the order of delivery.
  std::deque<std::shared_ptr<BatchJob>> jobs_;
  Shapes last_shapes_;

  std::shared_ptr<Ring> ring_;
  bool making_ring_ = false;
  /// The ring whose descriptor was last sent to the client.
  std::weak_ptr<const Ring> announced_ring_;
  /// A failed batch's ticket has no slot.
  std::map<std::uint64_t, std::shared_ptr<const Slot>> tickets_;
  std::uint64_t last_ticket_ = 0;
  /// The part that the gauges do not have.
  proto::StreamStatus status_;
  StreamGauges gauges_;
};

}  // namespace stoker::stream
