#include "client/src/description/dataset_state.h"

#include "client/src/description/fields.h"
#include "client/src/staging/host_memory.h"
#include "common/mounts.h"
#include "common/text.h"
#include "common/versions.h"

namespace stoker {
namespace {

/// The first of each list will do, since a mount holds many.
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
    if (first.empty()) continue;
    add_path_check(first.starts_with('/') ? first : part.files().root() + "/" + first, request);
  }
}

}  // namespace

void DatasetState::set_transforms(std::vector<Steps> transforms) {
  const std::lock_guard lock(mutex_);
  transforms_ = std::move(transforms);
}

proto::Pipeline DatasetState::pipeline(std::optional<DType> dtype) const {
  proto::Pipeline pipeline = source_;
  pipeline.set_version(kPipelineVersion);
  const std::lock_guard lock(mutex_);
  if (!transforms_.empty()) describe_transforms(transforms_, dtype, pipeline);
  return pipeline;
}

std::unique_ptr<Connection> DatasetState::connect(const Caller& caller, bool with_samples) {
  proto::ClientMessage message;
  proto::Describe& request = *message.mutable_describe();
  *request.mutable_dataset() = source_.dataset();
  request.set_with_samples(with_samples);
  auto connection = connect_to_daemon(caller);
  std::unique_lock lock(mutex_);
  const bool is_first = !description_;
  lock.unlock();
  if (is_first && connection->welcome().has_other_mounts()) {
    add_path_checks(source_.dataset(), request);
    if (content_) add_path_checks(*content_, request);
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
      } else if (content_) {
        *request.mutable_content() = *content_;
      } else {
        throw ConfigError("the dataset lives in a Python program; name one on disk");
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

std::shared_ptr<const proto::Description> DatasetState::description(bool with_samples) {
  std::unique_lock lock(mutex_);
  if (!description_ || (with_samples && !has_samples_)) {
    lock.unlock();
    with_retries([&] { connect(last_caller(), with_samples); });
    lock.lock();
  }
  return description_;
}

std::shared_ptr<const proto::Snapshot> DatasetState::snapshot() const {
  const std::lock_guard lock(mutex_);
  return snapshot_;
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

  Batch batch{.indices = {index}, .valid = {true}};
  batch.captions.assign(reply.fetched().captions().begin(), reply.fetched().captions().end());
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

std::vector<std::string> paths_in(const proto::Listing& listing) {
  std::vector<const char*> entries;
  append_entries(listing.paths(), entries);
  std::vector<std::string> paths(entries.begin(), entries.end());
  for (std::string& path : paths) {
    if (!path.starts_with('/')) path.insert(0, listing.root() + "/");
  }
  return paths;
}

}  // namespace stoker
