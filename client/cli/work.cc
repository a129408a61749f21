#include "client/cli/work.h"

#include <boost/algorithm/string/replace.hpp>

#include "client/src/pipeline_file.h"
#include "client/src/transform_spec.h"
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

proto::Dataset dataset_at(const fs::path& path, fs::path labels) {
  if (!fs::is_regular_file(path)) return DatasetState::of(ImageFolder(path))->spec();
  if (labels.empty()) {
    labels = path.parent_path() /
             boost::replace_first_copy(path.filename().string(), "images-idx3", "labels-idx1");
  }
  if (labels == path) {
    fail<ConfigError>("{} is a file; give a folder of class folders, or IDX images with --labels",
                      path.string());
  }
  return DatasetState::of(Idx(path, labels))->spec();
}

}  // namespace

Work::Work(const WorkOptions& options, const char* default_preset)
    : caller{options.service, Timeouts::from(std::nullopt)} {
  if (!options.pipeline.empty()) pipeline = read_pipeline_file(options.pipeline);
  if (!options.dataset.empty())
    *pipeline.mutable_dataset() = dataset_at(options.dataset, options.labels);
  if (!pipeline.has_dataset()) throw ConfigError("give a DATASET, or a --pipeline that names one");
  if (!options.pipeline.empty()) return;

  proto::Pipeline preset;
  describe_transforms(preset_steps(options.preset.empty() ? default_preset : options.preset,
                                   pipeline.dataset().has_idx()),
                      std::nullopt, preset);
  *pipeline.mutable_transforms() = preset.transforms();
  *pipeline.mutable_finish() = preset.finish();
  pipeline.set_batch_size(128);
  pipeline.set_shuffle(true);
  pipeline.set_prefetch_factor(LoaderOptions().prefetch_factor);
}

std::shared_ptr<DatasetState> Work::dataset() const {
  proto::Pipeline steps;
  *steps.mutable_transforms() = pipeline.transforms();
  *steps.mutable_finish() = pipeline.finish();
  return std::make_shared<DatasetState>(pipeline.dataset(), pipeline.grayscale(), steps);
}

std::vector<std::string> Work::sample_names(const proto::Description& description) const {
  std::vector<std::string> names;
  const std::string& paths = description.listing().paths();
  for (std::size_t at = 0; at < paths.size(); at = paths.find('\0', at) + 1) {
    names.push_back(pipeline.dataset().image_folder().root() + "/" + &paths[at]);
  }
  while (std::ssize(names) < description.size())
    names.push_back(fmt::format("image {}", names.size()));
  return names;
}

}  // namespace stoker
