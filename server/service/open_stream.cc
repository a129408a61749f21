#include "server/service/open_stream.h"

#include "common/fail.h"
#include "common/listing.h"
#include "server/stream/cache_policy.h"

namespace stoker::service {
namespace {

constexpr int kMaxStreams = 1024;

std::shared_ptr<const cache::SourceCache> sources_for_programs(
    const stream::SamplePipeline& pipeline, cache::Cache& cache, const cluster::Cluster& cluster) {
  if (!pipeline.spec().dataset().has_python()) return nullptr;
  cache::Policy policy =
      stream::cache_policy(pipeline.spec(), pipeline.dataset(), cluster.rank(), cluster.size());
  policy.variants = stream::ClientProgram::cache_variants(pipeline.dataset().size());
  return std::make_shared<cache::SourceCache>(cache, std::move(policy));
}

}  // namespace

OpenStream::OpenStream(Shared& shared, const proto::Open& request, const OpenDataset& dataset,
                       stream::Stream::Callbacks callbacks)
    : shared_(shared),
      pipeline_(std::make_shared<stream::SamplePipeline>(request.pipeline(), dataset.dataset,
                                                         shared.cache, shared.cluster.rank(),
                                                         shared.cluster.size())),
      program_sources_(sources_for_programs(*pipeline_, shared.cache, shared.cluster)),
      prefetcher_(make_prefetcher(dataset)) {
  const proto::Pipeline& spec = pipeline_->spec();
  stream_ = std::make_shared<stream::Stream>(
      shared.loop, shared.workers, shared.gauges, spec, dataset.dataset->name(),
      dataset.dataset->size(),
      shared.workers.numa().node_of_cpus({request.cpus().begin(), request.cpus().end()}),
      std::move(callbacks));
  stream_->set_trainer(request.pid(), request.program());
  if (spec.order().kind() == proto::Order::WEIGHTED) {
    check_weights(spec.order(), dataset.dataset->size());
  }
  if (shared.open_streams == kMaxStreams) {
    fail<ServiceError>("the daemon is at its limit of {} streams; close loaders that are done",
                       kMaxStreams);
  }
  ++shared.open_streams;
}

stream::Prefetcher OpenStream::make_prefetcher(const OpenDataset& dataset) const {
  const std::string name = dataset.dataset->name();
  const bool borrows =
      program_sources_ ? program_sources_->policy().daemons > 1 : pipeline_->borrows();
  if (!borrows) return {shared_.read_ahead, name};

  const proto::Pipeline& spec = pipeline_->spec();
  cluster::Borrower::Options options{.batch_size = spec.share().batch_size(),
                                     .is_sharded = spec.share().world_size() > 1,
                                     .is_restored = dataset.is_restored,
                                     .is_own_copy = dataset.is_own_copy};
  options.request.set_group(name);
  if (program_sources_) options.request.set_disk_variant(program_sources_->policy().disk_variant);
  options.request.set_with_files(stream::last_tier_of(spec.cache()) >= cache::Tier::kBytes);
  options.max_age = [pipeline = pipeline_, programs = program_sources_] {
    return (programs ? *programs : pipeline->sources()).max_age();
  };
  // A peer can open only what needs no trainer.
  if (!is_named_by_digest(spec.dataset()) && !spec.dataset().has_python() &&
      !spec.dataset().has_mix()) {
    *options.request.mutable_dataset() = spec.dataset();
    options.request.set_fingerprint(dataset.dataset->fingerprint());
  }
  const cluster::Borrower::Peers peers{shared_.loop, shared_.cluster.size(),
                                       std::bind_front(&cluster::Cluster::ask, &shared_.cluster),
                                       shared_.peer_timeouts, shared_.counters};
  return {shared_.read_ahead, name, std::make_shared<cluster::Borrower>(peers, std::move(options))};
}

void OpenStream::seek(const proto::Seek& seek) {
  const auto planner = std::make_shared<stream::BatchPlanner>(shared_.loop, pipeline_, prefetcher_,
                                                              seek, shared_.replica_groups,
                                                              shared_.counters.samples_decoded);
  stream_->set_epoch_size(planner->epoch_size());
  stream_->start(seek.run(), planner);
}

void OpenStream::submit(proto::Submit batch, const Descriptor& attached) {
  if (!program_sources_) throw ConfigError("only the stream of a Python dataset takes programs");
  auto submitted = submitted_.lock();
  if (!submitted || batch.run() != stream_->run()) {
    const auto replicas = pipeline_->spec().replicas() > 1
                              ? stream::ReplicaGroup::join(shared_.replica_groups, *pipeline_)
                              : nullptr;
    submitted_ = submitted =
        std::make_shared<stream::SubmittedBatches>(pipeline_->spec(), program_sources_, prefetcher_,
                                                   replicas, shared_.counters.samples_decoded);
    stream_->start(batch.run(), submitted);
  }
  submitted->add(std::move(batch), attached);
}

}  // namespace stoker::service
