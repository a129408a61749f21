#include "stoker/dataset.h"

#include "client/src/dataset_state.h"
#include "common/environment.h"
#include "common/fail.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

/// Absolute, since the daemon has a working folder of its own.
std::string existing(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(fs::status(path, error)) || path.native().find('\0') != std::string::npos) {
    fail<ConfigError>("cannot open {} on {}: {}", path.c_str(), host_name(),
                      errno_text(error ? error.value() : ENOENT));
  }
  const fs::path absolute = fs::absolute(path);
  return absolute.has_filename() ? absolute : absolute.parent_path();
}

proto::Dataset folder_spec(const fs::path& root) {
  proto::Dataset spec;
  spec.mutable_image_folder()->set_root(existing(root));
  return spec;
}

proto::Dataset idx_spec(const fs::path& images, const fs::path& labels) {
  proto::Dataset spec;
  spec.mutable_idx()->set_images(existing(images));
  spec.mutable_idx()->set_labels(existing(labels));
  return spec;
}

bool is_grayscale(const std::string& mode) {
  if (mode != "RGB" && mode != "L") fail<ConfigError>("mode is '{}', not 'RGB' or 'L'", mode);
  return mode == "L";
}

}  // namespace

std::int64_t Dataset::size() const { return state_->description()->size(); }

std::vector<std::string> Dataset::classes() const {
  const auto description = state_->description();
  return {description->listing().classes().begin(), description->listing().classes().end()};
}

std::vector<Dataset::Sample> Dataset::samples() const {
  const auto description = state_->description(true);
  const std::string& paths = description->listing().paths();
  const fs::path root = state_->spec().image_folder().root();
  std::vector<Sample> samples;
  for (std::size_t at = 0; at < paths.size(); at = paths.find('\0', at) + 1) {
    samples.push_back(
        {root / &paths[at], description->listing().labels(static_cast<int>(samples.size()))});
  }
  return samples;
}

std::vector<std::int64_t> Dataset::targets() const {
  const auto description = state_->description(true);
  return {description->listing().labels().begin(), description->listing().labels().end()};
}

Batch Dataset::at(std::int64_t index, std::uint64_t seed) const {
  return state_->fetch(index, seed);
}

void Dataset::set_transform(transforms::Compose transform) {
  state_->set_transform(std::move(transform));
}

ImageFolder::ImageFolder(const fs::path& root, transforms::Compose transform,
                         const std::string& mode)
    : Dataset(std::make_shared<DatasetState>(folder_spec(root), is_grayscale(mode),
                                             std::move(transform))) {}

Idx::Idx(const fs::path& images, const fs::path& labels, transforms::Compose transform)
    : Dataset(
          std::make_shared<DatasetState>(idx_spec(images, labels), false, std::move(transform))) {}

}  // namespace stoker
