#include "stoker/dataset.h"

#include "client/src/description/dataset_state.h"
#include "client/src/description/fields.h"
#include "client/src/description/paths.h"
#include "common/fail.h"
#include "common/location.h"
#include "common/mixture.h"

namespace stoker {

namespace fs = std::filesystem;

namespace {

std::vector<detail::Field> with_mask_values(std::vector<detail::Field> fields,
                                            const MaskValues& values) {
  if (!values.levels.empty() && !values.colors.empty()) {
    throw ConfigError(
        "mask_values has both levels and colours; a mask's file holds one or the other");
  }
  std::vector<std::pair<int, int>> pairs = values.levels;
  for (const auto& [color, number] : values.colors)
    pairs.emplace_back(color[0] << 16 | color[1] << 8 | color[2], number);
  for (const auto& [stored, number] : pairs) {
    fields.emplace_back("mask_values.stored", stored);
    fields.emplace_back("mask_values.classes", number);
  }
  if (!values.colors.empty()) fields.emplace_back("mask_values.are_colors", true);
  return fields;
}

std::vector<detail::Field> list_fields(const fs::path& csv, const fs::path& root,
                                       const std::vector<std::string>& classes,
                                       const ListColumns& columns) {
  std::vector<detail::Field> fields{
      {"file", existing(csv)},
      {"root", existing(root.empty() ? fs::path(parent_of(existing(csv))) : root)},
      {"classes", classes},
      {"image", columns.image.spelling()},
      {"has_no_label", columns.has_no_label},
      {"label_separator", columns.label_separator},
      {"text", columns.text.spelling()},
      {"mask", columns.mask.spelling()}};
  for (const Column& label : columns.label) fields.emplace_back("label", label.spelling());
  return with_mask_values(std::move(fields), columns.mask_values);
}

}  // namespace

Dataset::Dataset(const std::string& kind, const std::vector<detail::Field>& fields,
                 const transforms::Compose& transform, const Decoding& decoding, int mask_fill) {
  proto::Pipeline source = source_with(decoding, mask_fill);
  fill_kind(kind, fields, *source.mutable_dataset());
  state_ =
      std::make_shared<DatasetState>(std::move(source), steps_of(transform), DatasetState::Held());
}

std::string Dataset::existing(const fs::path& path) { return stoker::existing(path); }

std::int64_t Dataset::size() const { return state_->epoch_size(); }

std::vector<std::string> Dataset::classes() const {
  const auto description = state_->description();
  return {description->listing().classes().begin(), description->listing().classes().end()};
}

std::vector<Dataset::Sample> Dataset::samples() const {
  const auto listed = state_->samples();
  const auto& labels = listed->listing().labels();
  std::vector<Sample> samples;
  for (int i = 0; listed->has_paths() && i < listed->size(); ++i) {
    samples.push_back({listed->path(i), labels.empty() ? 0 : labels[i]});
  }
  return samples;
}

std::vector<std::int64_t> Dataset::targets() const {
  const auto description = state_->description(true);
  return {description->listing().labels().begin(), description->listing().labels().end()};
}

Batch Dataset::at(std::int64_t index, std::uint64_t seed) const {
  const bool is_mix = state_->source().dataset().has_mix();
  return state_->fetch(is_mix ? indexed_sample(state_->description()->mixture(), index) : index,
                       seed);
}

void Dataset::set_transform(transforms::Compose transform) {
  state_->set_transforms({steps_of(transform)});
}

ImageFolder::ImageFolder(const fs::path& root, transforms::Compose transform,
                         const Decoding& decoding)
    : Dataset("image_folder", {{"root", existing(root)}}, transform, decoding) {}

Idx::Idx(const fs::path& images, const fs::path& labels, transforms::Compose transform)
    : Dataset("idx", {{"images", existing(images)}, {"labels", existing(labels)}}, transform) {}

Column::Column(int number) : spelling_(fmt::format("#{}", number)) {
  if (number < 0) fail<ConfigError>("there is no column {}; they count from 0", number);
}

ImageList::ImageList(const fs::path& csv, const fs::path& root, transforms::Compose transform,
                     const Decoding& decoding, const std::vector<std::string>& classes)
    : ImageList(csv, root, transform, decoding, classes, {}) {}

ImageList::ImageList(const fs::path& csv, const fs::path& root,
                     const transforms::Compose& transform, const Decoding& decoding,
                     const std::vector<std::string>& classes, const ListColumns& columns)
    : Dataset("image_list", list_fields(csv, root, classes, columns), transform, decoding,
              columns.mask.spelling().empty() ? 0 : columns.mask_fill) {}

WebDataset::WebDataset(const Paths& shards, transforms::Compose transform, const Decoding& decoding,
                       const Members& members, const std::vector<std::string>& classes)
    : WebDataset(shards, transform, decoding, members, classes, "") {}

WebDataset::WebDataset(const Paths& shards, const transforms::Compose& transform,
                       const Decoding& decoding, const Members& members,
                       const std::vector<std::string>& classes, const std::string& text)
    : Dataset("web_dataset",
              {{"shards", matching(shards)},
               {"image", members.image},
               {"label", members.label},
               {"text", text},
               {"classes", classes}},
              transform, decoding) {}

SegmentationFolder::SegmentationFolder(const fs::path& images, const fs::path& masks,
                                       transforms::Compose transform, const Decoding& decoding,
                                       int mask_fill)
    : SegmentationFolder(images, masks, transform, decoding, mask_fill, {}) {}

SegmentationFolder::SegmentationFolder(const fs::path& images, const fs::path& masks,
                                       const transforms::Compose& transform,
                                       const Decoding& decoding, int mask_fill,
                                       const Suffixes& suffixes, const MaskValues& mask_values)
    : Dataset("segmentation_folder",
              with_mask_values({{"images", existing(images)},
                                {"masks", existing(masks)},
                                {"image_suffix", suffixes.image},
                                {"mask_suffix", suffixes.mask}},
                               mask_values),
              transform, decoding, mask_fill) {}

Arrays::Arrays(const Paths& npy_files, const std::optional<transforms::Compose>& transform)
    : Dataset("arrays", {{"files", all_existing(npy_files)}, {"has_images", transform.has_value()}},
              transform.value_or(transforms::Compose())) {}

Tokens::Tokens(const Paths& files, int seq_len, std::optional<DType> dtype)
    : Dataset("tokens", {{"files", matching(files)}, {"seq_len", seq_len}, {"dtype", dtype}}, {}) {}

Mix::Mix(const std::vector<Dataset>& datasets, const std::vector<double>& weights,
         std::optional<std::int64_t> length)
    : Dataset(mix_of(datasets, weights, length)) {}

}  // namespace stoker
