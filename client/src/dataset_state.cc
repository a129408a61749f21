#include "client/src/dataset_state.h"

#include "client/src/host_memory.h"
#include "client/src/transform_spec.h"
#include "common/versions.h"

namespace stoker {

void DatasetState::set_transform(transforms::Compose transform) {
  const std::lock_guard lock(mutex_);
  transform_ = std::move(transform);
}

proto::Pipeline DatasetState::pipeline(std::optional<DType> dtype) const {
  proto::Pipeline pipeline = described_.value_or(proto::Pipeline());
  pipeline.set_version(kPipelineVersion);
  *pipeline.mutable_dataset() = spec_;
  pipeline.set_grayscale(grayscale_);
  const std::lock_guard lock(mutex_);
  if (!described_) describe_transforms(transform_, dtype, pipeline);
  return pipeline;
}

std::unique_ptr<Connection> DatasetState::connect(const Caller& caller, bool with_samples) {
  proto::ClientMessage request;
  *request.mutable_describe()->mutable_dataset() = spec_;
  request.mutable_describe()->set_with_samples(with_samples);
  auto connection = connect_to_daemon(caller);
  while (true) {
    std::unique_lock lock(mutex_);
    const bool is_first = !description_;
    request.mutable_describe()->set_fingerprint(is_first ? 0 : description_->fingerprint());
    lock.unlock();
    auto reply = connection->ask(request, caller.timeouts.listing, "list the dataset");
    const auto description =
        std::make_shared<proto::Description>(std::move(*reply.mutable_description()));

    lock.lock();
    // Another thread was first, and saw other files.
    if (description_ && description_->fingerprint() != description->fingerprint()) continue;
    if (!description_ || with_samples) description_ = description;
    caller_ = caller;
    lock.unlock();
    for (const std::string& warning : description->warnings()) {
      if (is_first) hooks().warn(warning);
    }
    return connection;
  }
}

std::shared_ptr<const proto::Description> DatasetState::description(bool with_samples) {
  std::unique_lock lock(mutex_);
  if (!description_ || (with_samples && description_->listing().labels().empty())) {
    lock.unlock();
    with_retries([&] { connect(last_caller(), with_samples); });
    lock.lock();
  }
  return description_;
}

Batch DatasetState::fetch(std::int64_t index, std::uint64_t seed) {
  proto::ClientMessage request;
  *request.mutable_fetch()->mutable_pipeline() = pipeline(std::nullopt);
  request.mutable_fetch()->mutable_pipeline()->set_augment_seed(seed);
  request.mutable_fetch()->set_sample(index);
  const Caller caller = last_caller();
  const proto::DaemonMessage reply = with_retries([&] {
    std::unique_lock lock(mutex_);
    auto connection = std::move(idle_connection_);
    lock.unlock();
    if (!connection || connection->is_inherited()) connection = connect(caller);
    auto answer = connection->ask(request, caller.timeouts.batch, "render a sample");
    lock.lock();
    idle_connection_ = std::move(connection);
    return answer;
  });

  Batch batch{.indices = {index}, .valid = {true}};
  for (const proto::Array& array : reply.fetched().arrays()) {
    const ArrayLayout layout = from_proto(array);
    batch.arrays.push_back(
        copy_array(layout, reply.fetched().data().data(), allocate_host(layout.size_bytes())));
  }
  return batch;
}

Caller DatasetState::last_caller() const {
  const std::lock_guard lock(mutex_);
  return caller_ ? *caller_ : Caller{.timeouts = Timeouts::from(std::nullopt)};
}

}  // namespace stoker
