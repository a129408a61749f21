#include "server/stream/sample_pipeline.h"

#include "common/location.h"
#include "common/versions.h"
#include "server/image/color.h"
#include "server/program/mask.h"
#include "server/stream/cache_policy.h"
#include "server/stream/named_errors.h"
#include "server/system/crash_note.h"

namespace stoker::stream {
namespace {

using dataset::Schema;

std::optional<transform::ProgramPlanner> planner_for(const proto::Pipeline& spec,
                                                     const Schema& schema) {
  if (spec.version() != kPipelineVersion) {
    fail<ConfigError>("the pipeline has version {}, and this daemon reads version {}",
                      spec.version(), kPipelineVersion);
  }
  if (schema.images != Schema::Images::kNone) {
    return transform::ProgramPlanner(
        spec, schema.has_files() ? Shape{.channels = spec.grayscale() ? 1 : 3} : schema.raw_shape,
        schema.has_masks);
  }
  if (spec.transforms().empty() && spec.views().empty() && spec.finish().dtype() == proto::UINT8) {
    return std::nullopt;
  }
  throw ConfigError("the dataset has no images, so it takes no transform and no dtype");
}

proto::Decoding decoding_of(const proto::Pipeline& spec) {
  proto::Decoding decoding;
  decoding.set_mode(spec.grayscale() ? proto::Decoding::GRAY : proto::Decoding::RGB);
  decoding.set_exif_transpose(spec.exif_transpose());
  return decoding;
}

cache::Policy with_variants(cache::Policy policy, cache::PixelDigests digests) {
  policy.variants = digests;
  return policy;
}

/// Where a read costs no more than a lookup would, only images are cached.
bool are_reads_costly(const Schema& schema, const cache::Cache& cache,
                      const proto::Pipeline& spec) {
  return schema.reads_storage() &&
         (schema.is_remote ||
          (cache.disk() != nullptr && last_tier_of(spec.cache()) >= cache::Tier::kBytes));
}

template <class Action>
auto naming_mask(const storage::Source& mask, const Action& action) {
  try {
    return action();
  } catch (const SampleError& error) {
    fail<SampleError>("its mask {}: {}", mask.location, error.what());
  }
}

bool adds_area(const proto::Operation& operation) {
  return operation.has_warp() ||
         (operation.has_pad() && operation.pad().mode() == proto::Padding::CONSTANT);
}

void add_trap(proto::Trap::Kind kind, std::string message, Rendered& rendered) {
  proto::Trap& trap = rendered.traps.emplace_back();
  trap.set_kind(kind);
  trap.set_message(std::move(message));
}

}  // namespace

SamplePipeline::SamplePipeline(proto::Pipeline spec,
                               std::shared_ptr<const dataset::Dataset> dataset, cache::Cache& cache,
                               int rank, int daemons)
    : spec_(std::move(spec)),
      dataset_(std::move(dataset)),
      planner_(planner_for(spec_, dataset_->schema())),
      image_decoding_(decoding_of(spec_)),
      digests_(
          program::pixel_digests(image_decoding_, planner_ ? planner_->fixed_transforms() : "")),
      sources_(cache,
               dataset_->schema().has_files() || are_reads_costly(dataset_->schema(), cache, spec_)
                   ? with_variants(cache_policy(spec_, *dataset_, rank, daemons), digests_)
                   : cache::Policy()),
      is_split_(are_reads_costly(dataset_->schema(), cache, spec_)),
      parts_(is_split_ ? file_parts() + dataset_->schema().record_ranges : 1) {
  BatchWriter::Contents contents{.fields = dataset_->schema().fields,
                                 .has_captions = dataset_->schema().has_captions};
  if (planner_) contents.outputs = planner_->outputs();
  for (const program::Output& output : contents.outputs) {
    contents.names.push_back(output.is_mask ? "mask"
                             : spec_.views().empty()
                                 ? "image"
                                 : fmt::format("view{}", contents.names.size()));
  }
  writer_ = std::make_shared<BatchWriter>(spec_, std::move(contents));
}

template <class Action>
auto SamplePipeline::naming(std::int64_t sample, const Action& action) const {
  const system::CrashNote note(dataset_->schema().has_files() ? dataset_->path(sample) : "");
  return with_named_errors([&] { return dataset_->path(sample); }, action);
}

int SamplePipeline::file_parts() const {
  return (dataset_->schema().has_files() ? 1 : 0) + (dataset_->schema().has_masks ? 1 : 0);
}

std::optional<storage::Source> SamplePipeline::source_of(std::int64_t sample, int part) const {
  if (part < file_parts()) return part == 0 ? dataset_->image(sample) : dataset_->mask(sample);
  storage::Source range = dataset_->record_range(sample, part - file_parts());
  return range.file ? std::optional(std::move(range)) : std::nullopt;
}

bool SamplePipeline::is_worth_borrowing(const storage::Source& source, int part) const {
  // Of anything but an image, there is no index to borrow.
  return (sources_.keeps_files() || digests_of(part).decoded != 0) &&
         sources_.is_worth_borrowing(source, digests_of(part));
}

cache::Loaded SamplePipeline::load_source(std::int64_t sample, int part,
                                          const storage::Source& source) const {
  const auto load = [&] {
    return part == 0 && file_parts() > 0 ? sources_.load(source, digests_)
                                         : sources_.load_plain(source);
  };
  const bool is_whole_shuffle = spec_.order().kind() != proto::Order::SEQUENTIAL &&
                                sources_.policy().visited_samples == dataset_->size();
  if (source.file && source.file->is_remote() && file_parts() > 0 && is_whole_shuffle)
    return neighbour_reads_.load(sample, source, load);
  if (source.file || !is_url(source.location)) return load();
  MissingObjects& missing = missing_images_and_masks_.at(part);
  try {
    cache::Loaded loaded = load();
    if (loaded.origin == system::Origin::kStorage)
      missing.note_present(dataset_->part(sample), source.location);
    return loaded;
  } catch (const storage::MissingObject&) {
    missing.note_missing(dataset_->part(sample), source.location);
    throw;
  }
}

RowInputs SamplePipeline::load_part(std::int64_t sample, int part, cache::Loaded* lent,
                                    std::shared_ptr<storage::MergedRead> merged) const {
  return naming(sample, [&] {
    const Schema& schema = dataset_->schema();
    RowInputs inputs;
    if (lent != nullptr) {
      inputs.files.push_back(std::move(*lent));
    } else if (auto source =
                   is_split_ || schema.has_files() ? source_of(sample, part) : std::nullopt) {
      source->merged = std::move(merged);
      const auto load = [&] { return load_source(sample, part, *source); };
      inputs.files.push_back(schema.has_masks && part == 1 ? naming_mask(*source, load) : load());
    }
    if (!inputs.files.empty()) inputs.files.front().digests = digests_of(part);
    if (is_split_) return inputs;
    if (schema.has_masks) {
      const storage::Source mask = dataset_->mask(sample);
      inputs.files.push_back(naming_mask(mask, [&] { return cache::read_directly(mask); }));
    }
    inputs.record = dataset_->read_record(sample, {});
    if (schema.pins_files) inputs.record_origin = system::Origin::kStorage;
    return inputs;
  });
}

RowInputs SamplePipeline::join_parts(std::int64_t sample,
                                     const std::function<RowInputs(int)>& take) const {
  if (!is_split_) return take(0);
  RowInputs inputs;
  std::vector<RowInputs> ranges;
  std::vector<Bytes> loaded;
  for (int part = 0; part < parts_; ++part) {
    RowInputs taken = take(part);
    if (part < file_parts()) {
      inputs.files.push_back(std::move(taken.files.front()));
      continue;
    }
    const bool is_loaded = !taken.files.empty();
    loaded.push_back(is_loaded ? taken.files.front().bytes : Bytes());
    if (is_loaded)
      inputs.record_origin = std::max(inputs.record_origin, taken.files.front().origin);
    ranges.push_back(std::move(taken));
  }
  inputs.record = naming(sample, [&] { return dataset_->read_record(sample, loaded); });
  return inputs;
}

RowInputs SamplePipeline::load(const proto::Substitute& substitute) const {
  return naming(substitute.sample(), [&] {
    RowInputs inputs{.record = dataset_->read_record(substitute.sample(), {})};
    const Shape shape{substitute.size().width(), substitute.size().height(), 3};
    const auto buffer = std::make_shared<Buffer>();
    const PackedImage image = PackedImage::in(*buffer, shape);
    Buffer given;
    std::ranges::copy(substitute.pixels(), given.resize(substitute.pixels().size()));
    split_channels({given.data(), std::ptrdiff_t{3} * shape.width, 3}, image);
    inputs.record.keeper = buffer;
    inputs.record.raw_image = image.view();
    return inputs;
  });
}

Random SamplePipeline::random_at(std::int64_t epoch, std::int64_t position,
                                 std::optional<std::uint64_t> pass_seed) const {
  return Random(pass_seed.value_or(spec_.augment_seed()), spec_.augment_salt(),
                pass_seed ? 0 : epoch, position);
}

Rendered SamplePipeline::render(std::int64_t sample, RowInputs& inputs, const Random& random,
                                Inspection* inspection) const {
  system::thread_stats.origin =
      inputs.files.empty() ? inputs.record_origin : inputs.files.front().origin;
  Rendered rendered{.fields = std::move(inputs.record.fields),
                    .caption = std::move(inputs.record.caption)};
  if (!planner_) return rendered;
  system::thread_stats.has_clamped_levels = false;
  naming(sample, [&] { plan_and_execute(sample, inputs, random, inspection, rendered); });
  if (system::thread_stats.has_clamped_levels) {
    add_trap(proto::Trap::CLAMPED_LEVELS,
             fmt::format("{} has 16-bit or 32-bit gray levels, which are cut off at 0 and 255 as "
                         "in Pillow, so it may be all white or black; scale such files to 8 bits",
                         dataset_->path(sample)),
             rendered);
  }
  return rendered;
}

void SamplePipeline::plan_and_execute(std::int64_t sample, const RowInputs& inputs, Random random,
                                      Inspection* inspection, Rendered& rendered) const {
  const system::StageTimer timer(system::Stage::kAugment);
  program::SourceImage image =
      inputs.files.empty() ? program::SourceImage(inputs.record.raw_image)
                           : program::SourceImage(inputs.files[0], image_decoding_, sources_);
  if (inspection != nullptr) inspection->decoded = image.shape();

  // A usual program fits here, and so takes nothing from the heap.
  alignas(std::max_align_t) std::array<char, 4096> memory;
  google::protobuf::Arena arena(memory.data(), memory.size());
#if GOOGLE_PROTOBUF_VERSION < 5026000
  auto& plan = *google::protobuf::Arena::CreateMessage<proto::Program>(&arena);
#else
  auto& plan = *google::protobuf::Arena::Create<proto::Program>(&arena);
#endif
  if (!dataset_->schema().has_masks) {
    planner_->plan(image.shape(), random, dataset_->part(sample), plan);
    rendered.pictures = program::execute(plan, std::array{&image});
    return;
  }

  const storage::Source file = dataset_->mask(sample);
  program::MaskRequest request{dataset_->mask_values(sample), spec_.mask_fill(), image.shape()};
  if (spec_.exif_transpose()) request.image_orientation = image.orientation();
  const ImageView classes =
      naming_mask(file, [&] { return program::read_mask(inputs.files[1].bytes, request); });
  if (inspection != nullptr) inspection->mask_classes = program::classes_in(classes);
  planner_->plan(image.shape(), random, dataset_->part(sample), plan, classes.shape.channels);
  program::SourceImage mask(classes);
  rendered.pictures = program::execute(plan, std::array{&image, &mask});

  const bool may_be_filled =
      inspection != nullptr || std::ranges::any_of(plan.inputs(1).chain().operations(), adds_area);
  if (may_be_filled && spec_.mask_fill() == 255 && request.values.stored().empty() &&
      program::is_black_and_white(classes)) {
    add_trap(proto::Trap::FILL_IS_FOREGROUND,
             fmt::format("the mask {} holds only 0 and 255, and padding is filled with 255 too, so "
                         "it becomes foreground; pass mask_values={{0: 0, 255: 1}}, or mask_fill=0",
                         file.location),
             rendered);
  }
}

}  // namespace stoker::stream
