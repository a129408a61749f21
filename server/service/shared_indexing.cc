#include "server/service/shared_indexing.h"

#include "server/cache/source_cache.h"

namespace stoker::service {
namespace {

proto::ShardScan scan_and_keep(const std::shared_ptr<const storage::LargeFile>& shard,
                               const dataset::MemberChoice& choice, const std::string& name,
                               cache::Cache& cache) {
  const cache::SourceCache sources(cache, {cache::Tier::kBytes, name});
  return dataset::scan_remote_shard(*shard, choice, [&](storage::Range range, Bytes content) {
    sources.keep(storage::Source::range_of(shard, range), content);
  });
}

}  // namespace

proto::PeerReply ask_while_alive(cluster::Cluster& cluster, int peer, proto::PeerRequest request) {
  using namespace std::chrono_literals;
  auto reply = cluster.ask_from_thread(peer, request);
  request.mutable_ping();
  while (reply.wait_for(1s) != std::future_status::ready) {
    if (cluster.ask_from_thread(peer, request).wait_for(4s) != std::future_status::ready) return {};
  }
  return reply.get();
}

proto::PeerReply SharedIndexing::answer(const proto::PeerRequest::ScanShard& request,
                                        cache::Cache& cache) {
  proto::PeerReply reply;
  *reply.mutable_listed()->add_shards() =
      scan_and_keep(std::make_shared<storage::LargeFile>(request.location()),
                    {request.image(), request.label(), request.text()}, request.group(), cache);
  return reply;
}

std::vector<proto::ShardScan> SharedIndexing::scans_of_others() const {
  proto::PeerReply reply = ask_for_scans_();
  auto& scans = *reply.mutable_listed()->mutable_shards();
  return {std::move_iterator(scans.begin()), std::move_iterator(scans.end())};
}

proto::ShardScan SharedIndexing::scan(const std::shared_ptr<const storage::LargeFile>& shard,
                                      std::size_t number, const dataset::MemberChoice& choice,
                                      const std::string& name) const {
  const int owner = static_cast<int>(number % cluster_.size());
  if (owner != cluster_.rank() && shard->is_remote()) {
    proto::PeerRequest request;
    proto::PeerRequest::ScanShard& share = *request.mutable_scan_shard();
    share.set_location(shard->path());
    share.set_image(choice.image);
    share.set_label(choice.label);
    share.set_text(choice.text);
    share.set_group(name);
    // Whatever has gone wrong there, this daemon finds out for itself.
    proto::PeerReply reply = ask_while_alive(cluster_, owner, std::move(request));
    for (proto::ShardScan& scan : *reply.mutable_listed()->mutable_shards()) {
      if (dataset::is_remote_scan_of(scan, *shard, choice.label)) return std::move(scan);
    }
  }
  return scan_and_keep(shard, choice, name, cache_);
}

}  // namespace stoker::service
