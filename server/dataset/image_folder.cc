#include "server/dataset/image_folder.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/fail.h"
#include "proto/protocol.pb.h"

namespace stoker {

ImageFolder::ImageFolder(std::string root, Tree tree)
    : root_(std::move(root)), tree_(std::move(tree)), fingerprint_(fingerprint_of(tree_)) {
  for (const auto& scan : tree_) {
    const std::string& paths = scan->paths();
    for (std::size_t at = 0; at < paths.size(); at = paths.find('\0', at) + 1) {
      paths_.push_back(&paths[at]);
    }
    class_ends_.push_back(std::ssize(paths_));
  }
  if (paths_.empty()) {
    fail<ConfigError>("{} is empty: none of its {} class folders holds an image file", root_,
                      tree_.size());
  }
}

std::int64_t ImageFolder::label(std::int64_t sample) const {
  return std::ranges::upper_bound(class_ends_, sample) - class_ends_.begin();
}

void ImageFolder::describe(bool with_samples, proto::Description& description) const {
  proto::Listing& listing = *description.mutable_listing();
  std::vector<std::string_view> empty;
  for (int label = 0; label < std::ssize(tree_); ++label) {
    const proto::ClassScan& scan = *tree_[label];
    listing.add_classes(scan.name());
    if (scan.paths().empty()) empty.emplace_back(scan.name());
    if (!with_samples) continue;
    listing.mutable_paths()->append(scan.paths());
    listing.mutable_labels()->Resize(static_cast<int>(class_ends_[label]), label);
  }
  if (!empty.empty()) {
    constexpr std::size_t kNamed = 10;
    description.add_warnings(fmt::format(
        "{} class folder(s) in {} hold no image, but keep their label numbers: {}", empty.size(),
        root_, fmt::join(std::span(empty).first(std::min(empty.size(), kNamed)), ", ")));
  }
}

}  // namespace stoker
