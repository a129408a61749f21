#include "server/dataset/image_folder.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/fail.h"
#include "common/location.h"
#include "common/text.h"
#include "proto/protocol.pb.h"

namespace stoker::dataset {

ImageFolder::ImageFolder(std::string root, Tree tree)
    : root_(std::move(root)), tree_(std::move(tree)), fingerprint_(fingerprint_of(tree_)) {
  schema_ = {.images = Schema::Images::kFiles, .fields = {{"label"}}, .is_remote = is_url(root_)};
  for (const auto& scan : tree_) {
    append_entries(scan->paths(), paths_);
    classes_.add(std::ssize(paths_) - classes_.size());
  }
  if (paths_.empty()) {
    fail<ConfigError>("{} is empty: none of its {} class folders holds an image file", root_,
                      tree_.size());
  }
}

void ImageFolder::describe(bool with_samples, proto::Description& description) const {
  proto::Listing& listing = *description.mutable_listing();
  listing.set_root(root_);
  std::vector<std::string_view> empty;
  for (int label = 0; label < std::ssize(tree_); ++label) {
    const proto::ClassScan& scan = *tree_[label];
    listing.add_classes(scan.name());
    if (scan.paths().empty()) empty.emplace_back(scan.name());
    if (!with_samples) continue;
    listing.mutable_paths()->append(scan.paths());
    const auto samples = static_cast<int>(std::ranges::count(scan.paths(), '\0'));
    listing.mutable_labels()->Resize(listing.labels_size() + samples, label);
  }
  if (const auto odd = std::ranges::find_if(listing.classes(), has_invisible);
      odd != listing.classes().end()) {
    description.add_warnings(
        fmt::format("the folder {} in {} has a no-break space or another character that does not "
                    "show, and is a class of its own",
                    in_quotes(*odd), root_));
  }
  if (!empty.empty()) {
    constexpr std::size_t kNamed = 10;
    description.add_warnings(fmt::format(
        "{} class folder(s) in {} hold no image, but keep their label numbers: {}", empty.size(),
        root_, fmt::join(std::span(empty).first(std::min(empty.size(), kNamed)), ", ")));
  }
}

}  // namespace stoker::dataset
