#include "client/cli/workload.h"

#include <boost/algorithm/string/replace.hpp>

#include "client/src/description/paths.h"
#include "client/src/description/pipeline_file.h"
#include "client/src/description/sequence.h"
#include "common/fail.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;
namespace T = transforms;

/// ImageNet's usual recipes.
T::Compose preset_steps(const std::string& preset, bool is_gray) {
  if (preset == "none") return {};
  const T::Normalize normalize =
      is_gray ? T::Normalize{{0.449F}, {0.226F}}
              : T::Normalize{{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};
  if (preset == "eval")
    return {T::Resize{256}, T::CenterCrop{{224, 224}}, T::ToTensor{}, normalize};
  return {T::RandomResizedCrop{{224, 224}}, T::RandomHorizontalFlip{}, T::ToTensor{}, normalize};
}

Dataset dataset_at(const fs::path& path, fs::path labels) {
  if (fs::is_directory(path)) {
    return labels.empty() ? Dataset(ImageFolder(path)) : SegmentationFolder(path, labels);
  }
  const fs::path extension = path.extension();
  if (extension == ".tar") return WebDataset({path});
  if (extension == ".csv" || extension == ".tsv" || extension == ".txt") return ImageList(path);
  if (extension == ".npy")
    return Arrays(labels.empty() ? Paths{path} : Paths{path, labels}, T::Compose());
  existing(path);
  if (labels.empty()) {
    labels = path.parent_path() /
             boost::replace_first_copy(path.filename().string(), "images-idx3", "labels-idx1");
  }
  if (labels == path) {
    fail<ConfigError>(
        "{} is a file; give a folder of class folders, a .csv, .tar or .npy file, or IDX images "
        "with --labels",
        path.string());
  }
  return Idx(path, labels);
}

}  // namespace

Workload::Workload(const WorkloadOptions& options, const char* default_preset)
    : caller{options.service, Timeouts::from(std::nullopt)} {
  if (!options.pipeline.empty()) pipeline = read_pipeline_file(options.pipeline);
  if (!options.dataset.empty()) {
    const Dataset given = dataset_at(options.dataset, options.labels);
    const proto::Pipeline& source = DatasetState::of(given)->source();
    if (!pipeline.dataset().has_segmentation_folder()) pipeline.set_mask_fill(source.mask_fill());
    *pipeline.mutable_dataset() = source.dataset();
  }
  if (!pipeline.has_dataset()) throw ConfigError("give a DATASET, or a --pipeline that names one");
  if (!options.pipeline.empty()) return;

  proto::Pipeline preset;
  const bool is_gray = pipeline.dataset().has_idx() || pipeline.dataset().has_arrays();
  describe_transforms(std::array{steps_of(preset_steps(
                          options.preset.empty() ? default_preset : options.preset, is_gray))},
                      std::nullopt, preset);
  *pipeline.mutable_transforms() = preset.transforms();
  *pipeline.mutable_finish() = preset.finish();
  pipeline.set_batch_size(128);
  pipeline.set_shuffle(true);
  pipeline.set_prefetch_factor(LoaderOptions().prefetch_factor);
}

std::shared_ptr<DatasetState> Workload::dataset() const {
  proto::Pipeline source;
  *source.mutable_dataset() = pipeline.dataset();
  *source.mutable_transforms() = pipeline.transforms();
  *source.mutable_views() = pipeline.views();
  *source.mutable_finish() = pipeline.finish();
  *source.mutable_mixers() = pipeline.mixers();
  source.set_grayscale(pipeline.grayscale());
  source.set_exif_transpose(pipeline.exif_transpose());
  source.set_mask_fill(pipeline.mask_fill());
  return std::make_shared<DatasetState>(source);
}

std::string sample_name(const std::vector<std::string>& paths, std::int64_t sample) {
  return paths.empty() ? fmt::format("image {}", sample) : paths[sample];
}

}  // namespace stoker
