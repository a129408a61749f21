#include "server/dataset/segmentation_folder.h"

#include <map>

#include "common/fail.h"
#include "common/text.h"
#include "server/dataset/file_list.h"
#include "server/dataset/folder_scan.h"
#include "server/dataset/registry.h"

namespace stoker::dataset {
namespace {

/// The paths below the folder, by what they are without their extensions.
std::map<std::string, std::string> files_by_stem(const std::string& folder) {
  const std::string images = list_images_below(folder);
  std::vector<const char*> paths;
  append_entries(images, paths);
  std::map<std::string, std::string> files;
  for (const std::string path : paths) {
    const auto [known, is_new] = files.emplace(path.substr(0, path.rfind('.')), path);
    if (!is_new) {
      fail<ConfigError>("{} has both {} and {}, so pairs are ambiguous; remove one", folder,
                        known->second, path);
    }
  }
  return files;
}

class SegmentationFolder final : public FileList {
 public:
  SegmentationFolder(const std::string& name, proto::Listing images, std::string mask_folder,
                     std::string mask_paths, std::vector<std::string> warnings)
      : FileList(name, std::move(images), storage::kNoVersion, std::move(warnings)),
        mask_folder_(std::move(mask_folder)),
        mask_paths_(std::move(mask_paths)) {
    schema_.has_masks = true;
    append_entries(mask_paths_, masks_);
    if (std::ssize(masks_) != size()) fail<ConfigError>("the masks do not fit {}", name);
  }

  void write_listing(const WritePart& write) const override {
    FileList::write_listing(write);
    proto::Listing masks;
    masks.set_mask_paths(mask_paths_);
    write(masks);
  }

  storage::Source mask(std::int64_t sample) const override {
    return {mask_folder_ + "/" + masks_[sample]};
  }

 private:
  std::string mask_folder_;
  std::string mask_paths_;
  /// They point into those.
  std::vector<const char*> masks_;
};

std::shared_ptr<Dataset> open_segmentation_folder(const proto::Dataset& spec, bool /*is_leader*/) {
  const std::string& images = spec.segmentation_folder().images();
  const std::string& masks = spec.segmentation_folder().masks();
  auto unpaired = files_by_stem(images);
  proto::Listing listing;
  listing.set_root(images);
  for (const auto& [stem, mask] : files_by_stem(masks)) {
    const auto image = unpaired.extract(stem);
    if (!image) {
      fail<ConfigError>("the mask {}/{} has no image named {}.* in {}", masks, mask, stem, images);
    }
    listing.mutable_paths()->append(image.mapped()).push_back('\0');
    listing.mutable_mask_paths()->append(mask).push_back('\0');
  }
  if (listing.paths().empty()) fail<ConfigError>("{} is empty: it has no mask", masks);
  std::vector<std::string> warnings;
  if (!unpaired.empty()) {
    warnings.push_back(fmt::format("{} image(s) in {} have no mask and are left out, such as {}",
                                   unpaired.size(), images, unpaired.begin()->second));
  }
  return segmentation_folder_of(std::move(listing), masks, std::move(warnings));
}

const Registration kSegmentationFolder(proto::Dataset::kSegmentationFolder,
                                       open_segmentation_folder);

}  // namespace

std::shared_ptr<Dataset> segmentation_folder_of(proto::Listing listing, const std::string& masks,
                                                std::vector<std::string> warnings) {
  const std::string images = listing.root();
  std::string mask_paths = std::exchange(*listing.mutable_mask_paths(), {});
  return std::make_shared<SegmentationFolder>(images, std::move(listing), masks,
                                              std::move(mask_paths), std::move(warnings));
}

}  // namespace stoker::dataset
