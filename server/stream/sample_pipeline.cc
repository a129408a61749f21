#include "server/stream/sample_pipeline.h"

#include "common/versions.h"
#include "server/image/color.h"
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

proto::Decoding decoding_of(const proto::Pipeline& spec, proto::Decoding::Mode mode) {
  proto::Decoding decoding;
  decoding.set_mode(mode);
  decoding.set_exif_transpose(spec.exif_transpose());
  return decoding;
}

cache::Policy with_variants(cache::Policy policy, cache::PixelDigests digests) {
  policy.variants = digests;
  return policy;
}

std::string mask_label(const storage::Source& mask) { return "its mask " + mask.location; }

}  // namespace

SamplePipeline::SamplePipeline(proto::Pipeline spec,
                               std::shared_ptr<const dataset::Dataset> dataset, cache::Cache& cache,
                               int rank, int daemons)
    : spec_(std::move(spec)),
      dataset_(std::move(dataset)),
      planner_(planner_for(spec_, dataset_->schema())),
      image_decoding_(
          decoding_of(spec_, spec_.grayscale() ? proto::Decoding::GRAY : proto::Decoding::RGB)),
      mask_decoding_(decoding_of(spec_, proto::Decoding::MASK)),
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
      try {
        inputs.files.push_back(cache::read_directly(mask));
      } catch (const SampleError& error) {
        fail<SampleError>("{}: {}", mask_label(mask), error.what());
      }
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
                                Shape* decoded) const {
  using system::Origin;
  system::thread_stats.origin = !inputs.files.empty()           ? inputs.files.front().origin
                                : dataset_->schema().pins_files ? system::Origin::kStorage
                                                                : system::Origin::kMemory;
  Rendered rendered{.fields = std::move(inputs.record.fields),
                    .caption = std::move(inputs.record.caption)};
  if (!planner_) return rendered;
  rendered.pictures =
      naming(sample, [&] { return plan_and_execute(sample, inputs, random, decoded); });
  return rendered;
}

std::vector<program::Picture> SamplePipeline::plan_and_execute(std::int64_t sample,
                                                               const RowInputs& inputs,
                                                               Random random,
                                                               Shape* decoded) const {
  const system::StageTimer timer(system::Stage::kAugment);
  program::SourceImage image =
      inputs.files.empty() ? program::SourceImage(inputs.record.raw_image)
                           : program::SourceImage(inputs.files[0], image_decoding_, sources_);
  if (decoded != nullptr) *decoded = image.shape();

  // A usual program fits here, and so takes nothing from the heap.
  alignas(std::max_align_t) std::array<char, 4096> memory;
  google::protobuf::Arena arena(memory.data(), memory.size());
#if GOOGLE_PROTOBUF_VERSION < 5026000
  auto& plan = *google::protobuf::Arena::CreateMessage<proto::Program>(&arena);
#else
  auto& plan = *google::protobuf::Arena::Create<proto::Program>(&arena);
#endif
  planner_->plan(image.shape(), random, dataset_->part(sample), plan);
  if (!dataset_->schema().has_masks) return program::execute(plan, std::array{&image});

  program::SourceImage mask(inputs.files[1], mask_decoding_, sources_);
  mask.pair_with(image);
  mask.label = mask_label(dataset_->mask(sample));
  return program::execute(plan, std::array{&image, &mask});
}

}  // namespace stoker::stream
