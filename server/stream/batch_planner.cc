#include "server/stream/batch_planner.h"

#include <algorithm>

#include "common/fail.h"
#include "common/mixture.h"

namespace stoker::stream {
namespace {

constexpr std::int64_t kMaxEpoch = std::int64_t{1} << 32;

std::int64_t checked_epoch_size(const SamplePipeline& pipeline) {
  const proto::Mixture& mixture = pipeline.spec().order().mixture();
  check_mixture(mixture, pipeline.dataset().size());
  return epoch_size(mixture, pipeline.dataset().size());
}

SentSamples checked_samples(const proto::Seek& seek, const SamplePipeline& pipeline) {
  const proto::Sampled& sent = seek.sampled();
  if (pipeline.spec().order().kind() != proto::Order::SENT) return nullptr;
  const std::int64_t size = checked_epoch_size(pipeline);
  for (const std::int64_t sample : sent.samples()) {
    if (sample < 0 || sample >= size) {
      fail<ConfigError>("the sampler gave index {}, but the dataset has {} samples", sample, size);
    }
  }
  constexpr std::int64_t kMaxPosition = std::int64_t{1} << 60;
  std::int64_t end = sent.first_position();
  if (end < 0 || end > kMaxPosition || seek.consumed() < end || sent.samples().empty()) {
    throw ConfigError("the sampler's indices do not hold the position that is asked for");
  }
  const std::int64_t last = end + sent.samples_size();
  for (const std::int64_t next : sent.batch_ends()) {
    if (next <= end || next > std::min(end + kMaxBatchSize, last)) {
      fail<ConfigError>("a sampler's batch must have from 1 to {} indices", kMaxBatchSize);
    }
    end = next;
  }
  return std::make_shared<proto::Sampled>(sent);
}

std::shared_ptr<const Substitutes> checked_substitutes(const proto::Seek& seek,
                                                       const SamplePipeline& pipeline) {
  const auto substitutes = std::make_shared<Substitutes>();
  for (const proto::Substitute& substitute : seek.substitutes()) {
    const dataset::Schema& schema = pipeline.dataset().schema();
    const std::int64_t pixels =
        std::int64_t{substitute.size().width()} * substitute.size().height();
    if (!schema.has_files() || schema.has_masks || pipeline.spec().grayscale() ||
        substitute.size().width() < 1 || pixels < 1 ||
        std::ssize(substitute.pixels()) / 3 != pixels) {
      throw ConfigError("a substitute has three bytes for each pixel, and stands for an RGB file");
    }
    substitutes->emplace(substitute.sample(), substitute);
  }
  return substitutes;
}

}  // namespace

BatchPlanner::BatchPlanner(system::EventLoop& loop, std::shared_ptr<const SamplePipeline> pipeline,
                           Prefetcher prefetcher, const proto::Seek& seek,
                           ReplicaGroup::Registry& replicas, std::atomic<std::int64_t>& rendered)
    : loop_(loop),
      pipeline_(std::move(pipeline)),
      prefetcher_(std::move(prefetcher)),
      rendered_rows_(rendered),
      substitutes_(checked_substitutes(seek, *pipeline_)),
      pass_seed_(seek.has_pass_seed() ? std::optional(seek.pass_seed()) : std::nullopt),
      writer_(pass_seed_ ? pipeline_->writer()->with_pass_seed(*pass_seed_) : pipeline_->writer()),
      sent_(checked_samples(seek, *pipeline_)),
      schedule_(sent_ ? Schedule(pipeline_->spec().share(), sent_)
                      : Schedule(pipeline_->spec().share(), checked_epoch_size(*pipeline_))),
      cursor_({seek.epoch(), seek.consumed()}) {
  const proto::Share& share = pipeline_->spec().share();
  const proto::Sampled& sent = seek.sampled();
  const int batch_size =
      sent.batch_ends().empty() ? share.batch_size() : sent.samples_size() / sent.batch_ends_size();
  depth_ = std::min(prefetcher_.horizon(), schedule_.epoch_size() / share.world_size()) /
               std::max(batch_size, 1) +
           1;
  const Cursor start = *cursor_;
  if (start.epoch < 0 || start.epoch > kMaxEpoch || start.consumed < 0 ||
      schedule_.rows(start.consumed) == 0) {
    fail<ConfigError>("epoch {} has no batch at position {}", start.epoch, start.consumed);
  }
  if (sent_) {
    order_ = with_mixture(listed_order(sent_), pipeline_->spec().order(), start.epoch);
  } else if (pipeline_->spec().replicas() > 1 && substitutes_->empty() && !pass_seed_) {
    replicas_ = ReplicaGroup::join(replicas, *pipeline_);
  }
}

std::optional<BatchSource::Next> BatchPlanner::next() {
  plan_ahead();
  if (planned_.empty()) {
    if (error_) std::rethrow_exception(error_);
    return std::nullopt;
  }
  auto plan = std::move(planned_.front());
  planned_.pop_front();
  return Next{std::move(plan), writer_};
}

void BatchPlanner::plan_ahead() {
  while (cursor_ && planned_.size() < depth_) {
    const Cursor cursor = *cursor_;
    if (!order_) {
      if (!computing_order_ && !error_) compute_order(cursor.epoch);
      return;
    }
    const auto make = [&] {
      return std::make_shared<DatasetBatch>(
          pipeline_, DatasetBatch::Place{order_, schedule_, cursor, pass_seed_}, prefetcher_,
          substitutes_, rendered_rows_);
    };
    const std::size_t slots = ring_slots(pipeline_->spec().prefetch_factor());
    planned_.push_back(replicas_ ? replicas_->plan_at(cursor, 0, depth_ + 2 * slots, make)
                                 : make());

    cursor_ = schedule_.following(cursor);
    if (cursor_->epoch != cursor.epoch) {
      order_.reset();
      if (sent_ || pass_seed_) cursor_.reset();
    }
  }
}

void BatchPlanner::compute_order(std::int64_t epoch) {
  computing_order_ = true;
  const auto order = std::make_shared<std::shared_ptr<const EpochOrder>>();
  loop_.offload(
      [order, epoch, pipeline = pipeline_, size = schedule_.epoch_size()] {
        const proto::Order& spec = pipeline->spec().order();
        *order = with_mixture(computed_order(spec, epoch, size), spec, epoch);
      },
      [order, weak = weak_from_this()](const std::exception_ptr& error) {
        const auto self = weak.lock();
        if (!self) return;
        self->computing_order_ = false;
        self->order_ = *order;
        self->error_ = error;
        self->on_progress();
      });
}

}  // namespace stoker::stream
