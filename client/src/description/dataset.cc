#include "stoker/dataset.h"

#include "client/src/description/dataset_state.h"
#include "client/src/description/fields.h"
#include "client/src/description/paths.h"

namespace stoker {

namespace fs = std::filesystem;

Dataset::Dataset(const std::string& kind, const std::vector<detail::Field>& fields,
                 const transforms::Compose& transform, const Decoding& decoding, int mask_fill) {
  proto::Pipeline source = source_with(decoding, mask_fill);
  fill_kind(kind, fields, *source.mutable_dataset());
  state_ = std::make_shared<DatasetState>(std::move(source), steps_of(transform));
}

std::string Dataset::existing(const fs::path& path) { return stoker::existing(path); }

std::int64_t Dataset::size() const { return state_->description()->size(); }

std::vector<std::string> Dataset::classes() const {
  const auto description = state_->description();
  return {description->listing().classes().begin(), description->listing().classes().end()};
}

std::vector<Dataset::Sample> Dataset::samples() const {
  const auto description = state_->description(true);
  const proto::Listing& listing = description->listing();
  std::vector<Sample> samples;
  for (const std::string& path : paths_in(listing)) {
    samples.push_back(
        {path, listing.labels().empty() ? 0 : listing.labels(static_cast<int>(samples.size()))});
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
  state_->set_transforms({steps_of(transform)});
}

ImageFolder::ImageFolder(const fs::path& root, transforms::Compose transform,
                         const Decoding& decoding)
    : Dataset("image_folder", {{"root", existing(root)}}, transform, decoding) {}

Idx::Idx(const fs::path& images, const fs::path& labels, transforms::Compose transform)
    : Dataset("idx", {{"images", existing(images)}, {"labels", existing(labels)}}, transform) {}

ImageList::ImageList(const fs::path& csv, const fs::path& root, transforms::Compose transform,
                     const Decoding& decoding, const std::vector<std::string>& classes)
    : Dataset("image_list",
              {{"file", existing(csv)},
               {"root", existing(root.empty() ? fs::path(existing(csv)).parent_path() : root)},
               {"classes", classes}},
              transform, decoding) {}

WebDataset::WebDataset(const Paths& shards, transforms::Compose transform, const Decoding& decoding,
                       const Members& members, const std::vector<std::string>& classes)
    : Dataset("web_dataset",
              {{"shards", matching(shards)},
               {"image", members.image},
               {"label", members.label},
               {"classes", classes}},
              transform, decoding) {}

SegmentationFolder::SegmentationFolder(const fs::path& images, const fs::path& masks,
                                       transforms::Compose transform, const Decoding& decoding,
                                       int mask_fill)
    : Dataset("segmentation_folder", {{"images", existing(images)}, {"masks", existing(masks)}},
              transform, decoding, mask_fill) {}

Arrays::Arrays(const Paths& npy_files, const std::optional<transforms::Compose>& transform)
    : Dataset("arrays", {{"files", all_existing(npy_files)}, {"has_images", transform.has_value()}},
              transform.value_or(transforms::Compose())) {}

Tokens::Tokens(const Paths& files, int seq_len, std::optional<DType> dtype)
    : Dataset("tokens", {{"files", matching(files)}, {"seq_len", seq_len}, {"dtype", dtype}}, {}) {}

}  // namespace stoker
