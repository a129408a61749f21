#include "stoker/dataset.h"

#include "client/src/dataset_state.h"
#include "client/src/paths.h"
#include "common/fail.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

/// `locate` fills in the dataset's message.
template <class Locate>
std::shared_ptr<DatasetState> make_state(transforms::Compose transform, const Decoding& decoding,
                                         const Locate& locate, int mask_fill = 0) {
  if (decoding.mode != "RGB" && decoding.mode != "L") {
    fail<ConfigError>("mode is '{}', not 'RGB' or 'L'", decoding.mode);
  }
  proto::Pipeline source;
  source.set_grayscale(decoding.mode == "L");
  source.set_exif_transpose(decoding.exif_transpose);
  source.set_mask_fill(mask_fill);
  locate(*source.mutable_dataset());
  return std::make_shared<DatasetState>(std::move(source), std::move(transform));
}

void assign(const std::vector<std::string>& values,
            google::protobuf::RepeatedPtrField<std::string>* out) {
  out->Assign(values.begin(), values.end());
}

}  // namespace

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
  state_->set_transforms({std::move(transform)});
}

ImageFolder::ImageFolder(const fs::path& root, transforms::Compose transform,
                         const Decoding& decoding)
    : Dataset(make_state(std::move(transform), decoding, [&](proto::Dataset& spec) {
        spec.mutable_image_folder()->set_root(existing(root));
      })) {}

Idx::Idx(const fs::path& images, const fs::path& labels, transforms::Compose transform)
    : Dataset(make_state(std::move(transform), {}, [&](proto::Dataset& spec) {
        spec.mutable_idx()->set_images(existing(images));
        spec.mutable_idx()->set_labels(existing(labels));
      })) {}

ImageList::ImageList(const fs::path& csv, const fs::path& root, transforms::Compose transform,
                     const Decoding& decoding, const std::vector<std::string>& classes)
    : Dataset(make_state(std::move(transform), decoding, [&](proto::Dataset& spec) {
        auto& list = *spec.mutable_image_list();
        list.set_file(existing(csv));
        list.set_root(existing(root.empty() ? fs::path(list.file()).parent_path() : root));
        assign(classes, list.mutable_classes());
      })) {}

WebDataset::WebDataset(const Paths& shards, transforms::Compose transform, const Decoding& decoding,
                       const Members& members, const std::vector<std::string>& classes)
    : Dataset(make_state(std::move(transform), decoding, [&](proto::Dataset& spec) {
        auto& web = *spec.mutable_web_dataset();
        assign(matching(shards), web.mutable_shards());
        web.set_image(members.image);
        web.set_label(members.label);
        assign(classes, web.mutable_classes());
      })) {}

SegmentationFolder::SegmentationFolder(const fs::path& images, const fs::path& masks,
                                       transforms::Compose transform, const Decoding& decoding,
                                       int mask_fill)
    : Dataset(make_state(
          std::move(transform), decoding,
          [&](proto::Dataset& spec) {
            spec.mutable_segmentation_folder()->set_images(existing(images));
            spec.mutable_segmentation_folder()->set_masks(existing(masks));
          },
          mask_fill)) {}

Arrays::Arrays(const Paths& npy_files, const std::optional<transforms::Compose>& transform)
    : Dataset(make_state(transform.value_or(transforms::Compose()), {}, [&](proto::Dataset& spec) {
        for (const fs::path& file : npy_files) spec.mutable_arrays()->add_files(existing(file));
        spec.mutable_arrays()->set_has_images(transform.has_value());
      })) {}

Tokens::Tokens(const Paths& files, int seq_len, std::optional<DType> dtype)
    : Dataset(make_state({}, {}, [&](proto::Dataset& spec) {
        auto& tokens = *spec.mutable_tokens();
        assign(matching(files), tokens.mutable_files());
        tokens.set_seq_len(seq_len);
        if (dtype) tokens.set_dtype(static_cast<proto::DType>(*dtype));
      })) {}

}  // namespace stoker
