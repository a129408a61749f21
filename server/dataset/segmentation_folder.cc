#include "server/dataset/segmentation_folder.h"

#include <map>

#include "common/fail.h"
#include "common/text.h"
#include "server/dataset/file_list.h"
#include "server/dataset/folder_scan.h"

namespace stoker {
namespace {

/// The paths below the folder, by what they are without their extensions.
std::map<std::string, std::string> files_by_stem(const std::string& folder) {
  const Tree tree = scan_classes("", {folder.substr(1)});
  std::vector<const char*> paths;
  append_entries(tree[0]->paths(), paths);
  std::map<std::string, std::string> files;
  for (const char* whole : paths) {
    const std::string path = whole + folder.size();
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
      : FileList(name, std::move(images), kNoStamp, std::move(warnings)),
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

  Record read_record(std::int64_t sample) const override {
    const std::string path = mask_folder_ + "/" + masks_[sample];
    try {
      return {.mask = std::make_shared<FileContent>(read_file(path)), .mask_path = path};
    } catch (const SampleError& error) {
      fail<SampleError>("its mask {}: {}", path, error.what());
    }
  }

 private:
  std::string mask_folder_;
  std::string mask_paths_;
  /// They point into those.
  std::vector<const char*> masks_;
};

}  // namespace

std::shared_ptr<Dataset> open_segmentation_folder(const std::string& images,
                                                  const std::string& masks) {
  if (!images.starts_with('/') || !masks.starts_with('/')) {
    throw ConfigError("the folders' paths must be absolute");
  }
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

std::shared_ptr<Dataset> segmentation_folder_of(proto::Listing listing, const std::string& masks,
                                                std::vector<std::string> warnings) {
  const std::string images = listing.root();
  std::string mask_paths = std::exchange(*listing.mutable_mask_paths(), {});
  return std::make_shared<SegmentationFolder>(images, std::move(listing), masks,
                                              std::move(mask_paths), std::move(warnings));
}

}  // namespace stoker
