#pragma once

#include <functional>

#include "proto/protocol.pb.h"
#include "server/stream/read_ahead.h"
#include "server/stream/ring.h"
#include "server/stream/sample_pipeline.h"
#include "server/stream/worker_pool.h"
#include "server/system/event_loop.h"

namespace stoker::service {

/// What a client can ask for outside any stream. Workers do it, and the answer is then given on the
/// event loop. The calls throw ConfigError for samples that the dataset lacks.
class SampleRequests {
 public:
  using Answer = std::function<void(const proto::DaemonMessage&)>;
  using Pipeline = std::shared_ptr<const stream::SamplePipeline>;

  SampleRequests(system::EventLoop& loop, stream::WorkerPool& workers,
                 stream::ReadAhead& read_ahead, cache::Cache& cache)
      : loop_(loop), workers_(workers), read_ahead_(read_ahead), cache_(cache) {}

  void fetch(const Pipeline& pipeline, std::int64_t sample, const Answer& answer) const;
  void inspect(const Pipeline& pipeline, std::int64_t first, int count, const Answer& answer) const;
  /// `group` is the cache's. A program that is not valid is answered with a failure.
  void render(proto::Render request, const std::string& group, const Answer& answer) const;

  /// The memory that one connection's collated programs are rendered into.
  using SharedMemory = std::shared_ptr<const stream::Slot>;
  /// For `request.collated`. The answer gets `memory`, or other memory if that was too small.
  /// Throws ConfigError for programs that are not valid.
  void render_collated(
      proto::Render request, const std::string& group, SharedMemory memory,
      std::function<void(proto::DaemonMessage&, const SharedMemory&)> answer) const;

 private:
  void answer_with(std::function<void(proto::Fetched&)> make, const Answer& answer) const;
  void run_rows(int rows, std::function<void(int)> run,
                const std::shared_ptr<proto::DaemonMessage>& reply, const Answer& answer) const;

  system::EventLoop& loop_;
  stream::WorkerPool& workers_;
  stream::ReadAhead& read_ahead_;
  cache::Cache& cache_;
};

}  // namespace stoker::service
