#include "server/dataset/file_list.h"
#include "server/dataset/folder_scan.h"
#include "server/dataset/registry.h"

namespace stoker::dataset {
namespace {

/// Every image below a folder, with no label.
std::shared_ptr<Dataset> open_images(const proto::Dataset& spec, const Opening& how) {
  const std::string& root = spec.images().root();
  proto::Listing listing;
  listing.set_root(root);
  listing.set_paths(list_images_below(root, how.progress));
  return std::make_shared<FileList>(root, std::move(listing));
}

const Registration kImages(proto::Dataset::kImages, open_images);

}  // namespace
}  // namespace stoker::dataset
