#pragma once

#include <deque>

#include "common/descriptor.h"
#include "server/stream/batch_plan.h"
#include "server/stream/client_program.h"
#include "server/stream/prefetcher.h"
#include "server/stream/replica_group.h"

namespace stoker::stream {

/// The batches of programs that a client has sent, and that have no slot yet. Their loads are under
/// way. For the event loop only.
class SubmittedBatches final : public BatchSource {
 public:
  /// `spec` is the stream's, for how batches are to arrive. `replicas` may be null.
  SubmittedBatches(proto::Pipeline spec, std::shared_ptr<const cache::SourceCache> sources,
                   Prefetcher prefetcher, std::shared_ptr<ReplicaGroup> replicas,
                   std::atomic<std::int64_t>& rendered)
      : spec_(std::move(spec)),
        sources_(std::move(sources)),
        prefetcher_(std::move(prefetcher)),
        replicas_(std::move(replicas)),
        rendered_rows_(rendered) {}

  /// Throws ConfigError if a program is not valid, the rows are unlike, or too much is waiting.
  void add(proto::Submit batch, const Descriptor& attached);
  std::optional<Next> next() override;

 private:
  struct Waiting {
    Next batch;
    std::size_t size_bytes;
  };

  proto::Pipeline spec_;
  std::shared_ptr<const cache::SourceCache> sources_;
  Prefetcher prefetcher_;
  std::shared_ptr<ReplicaGroup> replicas_;
  std::atomic<std::int64_t>& rendered_rows_;
  std::deque<Waiting> waiting_;
  std::size_t waiting_bytes_ = 0;
};

}  // namespace stoker::stream
