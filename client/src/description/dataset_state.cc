#include "client/src/description/dataset_state.h"

#include <xxhash.h>

#include "client/src/description/fields.h"
#include "client/src/staging/host_memory.h"
#include "common/location.h"
#include "common/mixture.h"
#include "common/mounts.h"
#include "common/versions.h"

namespace stoker {
namespace {

/// Checks only the first path of each list, since the others are usually on the same mount.
void add_path_checks(const proto::Dataset& spec, proto::Describe& request) {
  // Their names only look like paths.
  if (spec.has_given() || spec.has_python()) return;
  for (const std::string& text : first_texts_of(spec)) {
    if (text.starts_with('/')) add_path_check(text, request);
  }
}

void add_path_checks(const proto::Content& content, proto::Describe& request) {
  for (const proto::Content::Part& part : content.parts()) {
    add_path_checks(part.stored().dataset(), request);
    const std::string first = part.files().paths().c_str();
    const std::string path = location_below(part.files().root(), first);
    if (!first.empty() && !is_url(path)) add_path_check(path, request);
  }
}

}  // namespace

DatasetState::DatasetState(proto::Pipeline source, std::optional<Steps> transform, Held held)
    : source_(std::move(source)), held_(std::move(held)) {
  if (transform) transforms_.push_back(std::move(*transform));
}

void DatasetState::set_transforms(std::vector<Steps> transforms) {
  const std::lock_guard lock(mutex_);
  transforms_ = std::move(transforms);
}

proto::Pipeline DatasetState::pipeline(std::optional<DType> dtype) const {
  proto::Pipeline pipeline = source_;
  pipeline.set_version(kPipelineVersion);
  if (const auto parts = transforms(); !parts.empty()) describe_transforms(parts, dtype, pipeline);
  return pipeline;
}

std::vector<Steps> DatasetState::transforms() const {
  std::unique_lock lock(mutex_);
  std::vector<Steps> parts = transforms_;
  lock.unlock();
  if (!parts.empty()) return parts;
  for (const auto& member : held_.members)
    std::ranges::move(member->transforms(), std::back_inserter(parts));
  return parts;
}

std::unique_ptr<Connection> DatasetState::connect(const Caller& caller, bool with_samples) {
  proto::ClientMessage message;
  proto::Describe& request = *message.mutable_describe();
  *request.mutable_dataset() = source_.dataset();
  request.set_with_samples(with_samples);
  request.set_wants_progress(true);
  auto connection = connect_to_daemon(caller);
  std::unique_lock lock(mutex_);
  const bool is_first = !description_;
  lock.unlock();
  if (is_first && connection->welcome().has_other_mounts()) {
    add_path_checks(source_.dataset(), request);
    if (content()) add_path_checks(*content(), request);
  }
  while (true) {
    lock.lock();
    const auto snapshot = snapshot_;
    request.set_fingerprint(description_ ? description_->fingerprint() : 0);
    request.set_wants_snapshot(!description_);
    request.set_holds_snapshot(snapshot != nullptr);
    lock.unlock();
    auto reply = connection->ask(message, caller.timeouts.listing, "list the dataset");
    if (reply.description().wants_content() && !request.has_content() && !request.has_snapshot()) {
      if (snapshot) {
        *request.mutable_snapshot() = *snapshot;
      } else {
        add_content(caller, request);
      }
      continue;
    }
    const auto description =
        std::make_shared<proto::Description>(std::move(*reply.mutable_description()));

    lock.lock();
    // Another thread was first, and saw other files.
    if (description_ && description_->fingerprint() != description->fingerprint()) {
      lock.unlock();
      continue;
    }
    if (description->has_snapshot()) snapshot_.reset(description->release_snapshot());
    if (!description_ || with_samples) description_ = description;
    has_samples_ = has_samples_ || with_samples;
    caller_ = caller;
    lock.unlock();
    for (const std::string& warning : description->warnings()) {
      if (is_first) hooks().warn(shortened(warning));
    }
    return connection;
  }
}

void DatasetState::add_content(const Caller& caller, proto::Describe& request) const {
  if (!content() && held_.members.empty()) {
    throw ConfigError("the dataset lives in a Python program; name one on disk");
  }
  if (content()) *request.mutable_content() = *content();
  for (const auto& member : held_.members) {
    member->connect(caller);
    proto::Content::Stored& part = *request.mutable_content()->add_parts()->mutable_stored();
    *part.mutable_dataset() = member->source().dataset();
    part.set_fingerprint(member->description()->fingerprint());
    member->add_copy(part);
  }
}

std::shared_ptr<const proto::Description> DatasetState::description(bool with_samples) {
  std::unique_lock lock(mutex_);
  if (!description_ || (with_samples && !has_samples_)) {
    lock.unlock();
    with_retries([&] { connect(last_caller(), with_samples); });
    lock.lock();
  }
  return description_;
}

std::shared_ptr<const ListedSamples> DatasetState::samples() {
  const auto described = description(true);
  const std::lock_guard lock(mutex_);
  if (!samples_) {
    samples_ = {new ListedSamples(described->listing(), described->size()),
                [described](const ListedSamples* samples) { delete samples; }};
  }
  return samples_;
}

std::int64_t DatasetState::epoch_size() {
  const auto described = description();
  return stoker::epoch_size(described->mixture(), described->size());
}

void DatasetState::add_copy(proto::Content::Stored& part) const {
  if (content()) *part.mutable_content() = *content();
  const std::lock_guard lock(mutex_);
  if (snapshot_) *part.mutable_snapshot() = *snapshot_;
}

void DatasetState::fetch_as(const std::optional<std::string>& service, proto::CacheLevel cache) {
  Caller caller = last_caller();
  const std::lock_guard lock(mutex_);
  fetch_cache_ = cache;
  if (!service || service == caller.service) return;
  caller.service = service;
  caller_ = caller;
  idle_connection_.reset();
}

Batch DatasetState::fetch(std::int64_t index, std::uint64_t seed) {
  proto::ClientMessage request;
  *request.mutable_fetch()->mutable_pipeline() = pipeline(std::nullopt);
  request.mutable_fetch()->mutable_pipeline()->set_augment_seed(seed);
  request.mutable_fetch()->set_sample(index);
  const Caller caller = last_caller();
  const proto::DaemonMessage reply = with_retries([&] {
    std::unique_lock lock(mutex_);
    const auto& parent = parent_loader();
    request.mutable_fetch()->mutable_pipeline()->set_cache(parent ? parent->cache : fetch_cache_);
    auto connection = std::move(idle_connection_);
    lock.unlock();
    if (!connection || connection->is_inherited()) connection = connect(caller);
    auto answer = connection->ask(request, caller.timeouts.batch, "render a sample");
    lock.lock();
    idle_connection_ = std::move(connection);
    return answer;
  });

  for (const proto::Trap& trap : reply.fetched().traps()) warn_of(trap);
  Batch batch{.indices = {index}, .valid = {true}};
  batch.captions.assign(reply.fetched().captions().begin(), reply.fetched().captions().end());
  for (const proto::Array& array : reply.fetched().arrays()) {
    const ArrayLayout layout = from_proto(array);
    batch.arrays.push_back(
        copy_array(layout, reply.fetched().data().data(), allocate_host(layout.size_bytes())));
  }
  return batch;
}

void DatasetState::warn_of(const proto::Trap& trap) {
  std::unique_lock lock(mutex_);
  const bool is_new = traps_met_.insert(trap.kind()).second;
  lock.unlock();
  if (is_new) hooks().warn(trap.message());
}

Caller DatasetState::last_caller() const {
  const std::lock_guard lock(mutex_);
  return caller_ ? *caller_ : Caller{.timeouts = Timeouts::from(std::nullopt)};
}

proto::Pipeline source_with(const Decoding& decoding, int mask_fill) {
  if (decoding.mode != "RGB" && decoding.mode != "L") {
    fail<ConfigError>("mode is '{}', not 'RGB' or 'L'", decoding.mode);
  }
  proto::Pipeline source;
  source.set_grayscale(decoding.mode == "L");
  source.set_exif_transpose(decoding.exif_transpose);
  source.set_mask_fill(mask_fill);
  return source;
}

std::shared_ptr<DatasetState> mix_of(const std::vector<Dataset>& datasets,
                                     const std::vector<double>& weights,
                                     std::optional<std::int64_t> length) {
  check_mix(std::ssize(datasets), weights, length);
  proto::Pipeline source = DatasetState::of(datasets.front())->source();
  source.clear_dataset();
  proto::Dataset::Mix& mix = *source.mutable_dataset()->mutable_mix();
  mix.mutable_weights()->Assign(weights.begin(), weights.end());
  if (length) mix.set_length(*length);
  DatasetState::Held held;
  for (const Dataset& dataset : datasets) {
    const proto::Pipeline& own = held.members.emplace_back(DatasetState::of(dataset))->source();
    if (own.dataset().has_mix())
      throw ConfigError("a Mix cannot hold a Mix; list all the datasets in one");
    if (own.grayscale() != source.grayscale() || own.exif_transpose() != source.exif_transpose() ||
        own.mask_fill() != source.mask_fill()) {
      throw ConfigError("a Mix's datasets must agree in mode, exif_transpose and mask_fill");
    }
    *mix.add_datasets() = own.dataset();
  }
  return std::make_shared<DatasetState>(std::move(source), std::nullopt, std::move(held));
}

std::shared_ptr<const proto::Content> adopt_table(std::string_view serialized,
                                                  proto::Dataset& spec) {
  auto content = std::make_shared<proto::Content>();
  if (!content->ParseFromArray(serialized.data(), static_cast<int>(serialized.size()))) {
    fail<ConfigError>("the copy of {} is damaged", spec.image_list().file());
  }
  spec.mutable_image_list()->set_table_digest(XXH3_64bits(serialized.data(), serialized.size()) |
                                              1);
  return content;
}

}  // namespace stoker
