#pragma once

#include <memory>

#include "server/cluster/peer_timeouts.h"
#include "server/service/catalog.h"
#include "server/stream/batch_planner.h"
#include "server/stream/stream.h"
#include "server/stream/submitted_batches.h"

namespace stoker::service {

/// A connection's stream, put together from the daemon's parts. Its batches come from a position in
/// the dataset, or from the client's programs.
/// For the event loop only. The calls throw if the client asks for something impossible.
class OpenStream {
 public:
  /// What a daemon's streams share.
  struct Shared {
    system::EventLoop& loop;
    cluster::Cluster& cluster;
    cache::Cache& cache;
    stream::WorkerPool& workers;
    stream::ReadAhead& read_ahead;
    cluster::PeerTimeouts& peer_timeouts;
    stream::NodeGauges& gauges;
    system::Counters& counters;
    stream::ReplicaGroup::Registry replica_groups;
    int open_streams = 0;
  };

  OpenStream(Shared& shared, const proto::Open& request, const OpenDataset& dataset,
             stream::Stream::Callbacks callbacks);
  OpenStream(const OpenStream&) = delete;
  OpenStream& operator=(const OpenStream&) = delete;
  ~OpenStream() { --shared_.open_streams; }

  stream::Stream& stream() const { return *stream_; }

  void seek(const proto::Seek& seek);
  void submit(proto::Submit batch, const Descriptor& attached);

 private:
  stream::Prefetcher make_prefetcher(const OpenDataset& dataset) const;

  Shared& shared_;
  std::shared_ptr<const stream::SamplePipeline> pipeline_;
  /// For a Python dataset, whose client brings the programs. Otherwise null.
  std::shared_ptr<const cache::SourceCache> program_sources_;
  stream::Prefetcher prefetcher_;
  std::shared_ptr<stream::Stream> stream_;
  /// The stream holds it, up to the next seek or park.
  std::weak_ptr<stream::SubmittedBatches> submitted_;
};

}  // namespace stoker::service
