#include "server/stream/sample_pipeline.h"

#include "common/versions.h"
#include "server/image/color.h"
#include "server/program/mask.h"
#include "server/stream/cache_policy.h"
#include "server/stream/named_errors.h"

namespace stoker::stream {
namespace {

using dataset::Schema;

std::optional<transform::ProgramPlanner> planner_for(const proto::Pipeline& spec,
                                                     const dataset::Schema& schema) {
  if (spec.version() != kPipelineVersion) {
    fail<ConfigError>("the pipeline has version {}, and this daemon reads version {}",
                      spec.version(), kPipelineVersion);
  }
  if (schema.images != dataset::Schema::Images::kNone) {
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
      sources_(cache, dataset_->schema().has_files()
                          ? with_variants(cache_policy(spec_, *dataset_, rank, daemons), digests_)
                          : cache::Policy()) {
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

std::optional<storage::Source> SamplePipeline::source_to_borrow(std::int64_t sample) const {
  storage::Source source = dataset_->image(sample);
  if (!sources_.is_worth_borrowing(source, digests_)) return std::nullopt;
  return source;
}

RowInputs SamplePipeline::load(std::int64_t sample, cache::Loaded* lent) const {
  return naming(sample, [&] {
    RowInputs inputs;
    if (dataset_->schema().has_files()) {
      inputs.files.push_back(lent != nullptr ? std::move(*lent)
                                             : sources_.load(dataset_->image(sample), digests_));
      inputs.files.front().digests = digests_;
    }
    if (dataset_->schema().has_masks) {
      const storage::Source mask = dataset_->mask(sample);
      inputs.files.push_back(naming_mask(mask, [&] { return cache::read_directly(mask); }));
    }
    inputs.record = dataset_->read_record(sample);
    return inputs;
  });
}

RowInputs SamplePipeline::load(const proto::Substitute& substitute) const {
  return naming(substitute.sample(), [&] {
    RowInputs inputs{.record = dataset_->read_record(substitute.sample())};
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
  using system::Origin;
  system::thread_stats.origin = !inputs.files.empty()           ? inputs.files.front().origin
                                : dataset_->schema().pins_files ? system::Origin::kStorage
                                                                : system::Origin::kMemory;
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
