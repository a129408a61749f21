#include "client/cli/workload.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <array>
#include <boost/algorithm/string/case_conv.hpp>

#include "client/cli/dataset_flags.h"
#include "client/src/connection/child.h"
#include "client/src/description/pipeline_file.h"
#include "client/src/description/sequence.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/location.h"

namespace stoker {
namespace {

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

/// Through pyarrow, in a Python that has Stoker.
std::string read_parquet(const proto::Dataset::ImageList& spec) {
  std::vector<std::string> words{
      env_text("STOKER_PYTHON").value_or("python3"), "-c",
      "import sys, stoker._datasets.tables as t; t.write_table(*sys.argv[1:])", spec.file()};
  if (!spec.image().empty() && (!spec.label().empty() || spec.has_no_label())) {
    words.insert(words.end(), {spec.image(), spec.text(), spec.mask()});
    words.insert(words.end(), spec.label().begin(), spec.label().end());
  }
  Pipe pipe;
  Child python(words, {.output = pipe.write_end.get()});
  pipe.write_end = {};
  std::string table;
  std::array<char, 1 << 16> chunk{};
  for (ssize_t got = 0; (got = read(pipe.read_end.get(), chunk.data(), chunk.size())) > 0;)
    table.append(chunk.data(), got);
  poll_for(Seconds(60), [&] { return python.exit_code().has_value(); });
  if (python.exit_code() != 0) {
    fail<ConfigError>(
        "{} could not read {}; STOKER_PYTHON may name a Python that has stoker and pyarrow",
        words[0], spec.file());
  }
  return table;
}

/// Reads what the client must hold for the spec, such as a Parquet table, and adds its digest.
DatasetState::Held read_held(proto::Dataset& spec) {
  DatasetState::Held held;
  const std::string file =
      boost::to_lower_copy(std::string(without_query(spec.image_list().file())));
  if (file.ends_with(".parquet") || file.ends_with(".pq"))
    held.content = adopt_table(read_parquet(spec.image_list()), spec);
  if (!spec.has_mix()) return held;
  for (proto::Dataset& member : *spec.mutable_mix()->mutable_datasets()) {
    DatasetState::Held own = read_held(member);
    proto::Pipeline source;
    *source.mutable_dataset() = member;
    held.members.push_back(std::make_shared<DatasetState>(source, std::nullopt, std::move(own)));
  }
  return held;
}

}  // namespace

Workload::Workload(const WorkloadOptions& options, const char* default_preset)
    : caller{options.service, Timeouts::from(std::nullopt)} {
  if (!options.pipeline.empty()) pipeline = read_pipeline_file(options.pipeline);
  if (!options.dataset.empty()) {
    const Dataset given = dataset_at(options.dataset, options.flags);
    const proto::Pipeline& source = DatasetState::of(given)->source();
    const bool had_masks = pipeline.dataset().has_segmentation_folder() ||
                           !pipeline.dataset().image_list().mask().empty();
    if (!had_masks || options.flags.mask_fill) pipeline.set_mask_fill(source.mask_fill());
    *pipeline.mutable_dataset() = source.dataset();
  } else if (options.flags != DatasetFlags()) {
    throw ConfigError("the flags that say how a dataset is read need a DATASET");
  }
  if (!pipeline.has_dataset()) throw ConfigError("give a DATASET, or a --pipeline that names one");
  held_ = read_held(*pipeline.mutable_dataset());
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
  return std::make_shared<DatasetState>(source, std::nullopt, held_);
}

std::string sample_name(const ListedSamples& samples, std::int64_t sample) {
  return samples.has_paths() ? samples.path(sample) : fmt::format("image {}", sample);
}

std::string label_text(const proto::Listing& listing, std::int64_t label) {
  const bool is_class = label >= 0 && label < listing.classes_size();
  return is_class ? listing.classes(static_cast<int>(label)) : std::to_string(label);
}

std::string label_text(const proto::Listing& listing, std::span<const float> values) {
  if (listing.classes_size() != std::ssize(values))
    return fmt::format("{}", fmt::join(values, " "));
  std::vector<std::string_view> names;
  for (int i = 0; i < listing.classes_size(); ++i) {
    if (values[i] != 0) names.emplace_back(listing.classes(i));
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace stoker
