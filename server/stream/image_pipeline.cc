#include "server/stream/image_pipeline.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/fail.h"
#include "common/versions.h"
#include "server/augment/finish.h"
#include "server/augment/renderer.h"
#include "server/augment/transforms.h"
#include "server/cache/kept_pixels.h"
#include "server/system/crash_note.h"

namespace stoker {
namespace {

constexpr int kMaxTransforms = 64;
/// Keeping a sample's pixels pays from about its sixth visit. Under a global shuffle over more
/// nodes than this, a run of usual length brings too few to each.
constexpr int kMostNodesForPixels = 8;

Renderer& renderer() {
  thread_local Renderer own;
  return own;
}

/// Decoding and resizing take turns, strip by strip.
class TimedReader final : public ImageReader {
 public:
  explicit TimedReader(ImageReader& reader) : reader_(reader) {}

  Shape shape() const override { return reader_.shape(); }
  void select(const Box& window) override {
    const StageTimer timer(Stage::kDecode);
    reader_.select(window);
  }
  ImageView next_rows(int count) override {
    const StageTimer timer(Stage::kDecode);
    return reader_.next_rows(count);
  }

 private:
  ImageReader& reader_;
};

ImageView render_timed(const Geometry& geometry, ImageReader& reader) {
  const StageTimer timer(Stage::kAugment);
  TimedReader timed(reader);
  return renderer().render(geometry, thread_effort.is_timed ? timed : reader);
}

Shape checked_shape(const proto::Pipeline& spec, const Dataset& dataset) {
  if (spec.version() != kPipelineVersion) {
    fail<ConfigError>("the pipeline has version {}, and this daemon reads version {}",
                      spec.version(), kPipelineVersion);
  }
  if (spec.transforms_size() > kMaxTransforms) {
    fail<ConfigError>("{} transforms are over the limit of {}", spec.transforms_size(),
                      kMaxTransforms);
  }
  const auto held = dataset.pixels(0);
  Shape shape = held ? held->shape : Shape{.channels = spec.grayscale() ? 1 : 3};
  for (const proto::Transform& transform : spec.transforms()) {
    validate(transform, shape.channels);
    shape = shape_after(transform, shape);
  }
  if (shape.pixels() > kMaxPixels) {
    fail<ConfigError>("images of {} x {} are over the limit of {} pixels", shape.height,
                      shape.width, kMaxPixels);
  }
  return shape;
}

/// The part of the dataset that a node visits over all epochs.
double visited_part(const proto::Pipeline& spec) {
  const double ranks = std::max(spec.share().world_size(), 1);
  if (spec.order().kind() == proto::Order::SEQUENTIAL) return 1 / ranks;
  return spec.order().node_ranks().empty() ? 1 : spec.order().node_ranks_size() / ranks;
}

/// The pipeline's deterministic start, and else the decoded image, which may be the smaller.
std::vector<int> forms_to_keep(const proto::Pipeline& spec, int daemons) {
  const bool is_spread = visited_part(spec) == 1 && spec.share().world_size() > 1;
  if (spec.cache() != proto::CACHE_AUTO || (is_spread && daemons > kMostNodesForPixels)) return {};
  const auto& all = spec.transforms();
  const auto fixed = static_cast<int>(std::ranges::find_if(all, is_random) - all.begin());
  return fixed > 0 ? std::vector{fixed, 0} : std::vector{0};
}

/// Of the transforms from `first` up to `end`.
Geometry plan(const proto::Pipeline& spec, int first, int end, const Shape& image,
              Random random = {0, 0, 0, 0}) {
  Geometry geometry(image);
  for (int i = first; i < end; ++i) apply(spec.transforms(i), random, geometry);
  return geometry;
}

}  // namespace

ImagePipeline::ImagePipeline(proto::Pipeline spec, const std::shared_ptr<SampleStore>& store,
                             Cache& cache, int rank, int daemons)
    : spec_(std::move(spec)),
      expected_shape_(checked_shape(spec_, store->dataset())),
      // A node that stays on its shard is the only one to read it.
      borrows_(daemons > 1 && spec_.cache() != proto::CACHE_NONE && visited_part(spec_) == 1 &&
               spec_.order().kind() != proto::Order::NODE_SHUFFLED),
      forms_(forms_to_keep(spec_, daemons)),
      source_(store, cache, expected_shape_.channels,
              keeping(store->dataset().size(), rank, daemons)) {
  // Checked here even where the client will apply it.
  finishing_ = make_finishing(spec_.finish(), expected_shape_.channels);
  if (spec_.finish_on_device()) finishing_ = {};
}

SampleSource::Keeping ImagePipeline::keeping(std::int64_t samples, int rank, int daemons) const {
  SampleSource::Keeping keeping{.indexes = spec_.cache() <= proto::CACHE_INDEX,
                                .files = spec_.cache() <= proto::CACHE_ENCODED,
                                .visited_samples = std::llround(samples * visited_part(spec_)),
                                .rank = borrows_ ? rank : 0,
                                .daemons = borrows_ ? daemons : 1};
  for (const int transforms : forms_) keeping.forms.push_back(form_after(transforms));
  return keeping;
}

SampleSource::Form ImagePipeline::form_after(int transforms) const {
  proto::Pipeline start;
  start.set_grayscale(spec_.grayscale());
  for (int i = 0; i < transforms; ++i) *start.add_transforms() = spec_.transforms(i);
  return {
      .key = start.SerializeAsString(),
      .shape = [=, this](const Shape& image) { return plan(spec_, 0, transforms, image).shape(); },
      .make =
          [=, this](ImageReader& image, Item& item) {
            if (transforms == 0) {
              keep_pixels(image, item);
              return;
            }
            MemoryReader result(render_timed(plan(spec_, 0, transforms, image.shape()), image));
            keep_pixels(result, item);
          }};
}

std::vector<ArrayLayout> ImagePipeline::layout(const Shape& shape, int rows) const {
  std::vector<ArrayLayout> arrays{{.name = "image",
                                   .dtype = finishing_.dtype,
                                   .shape = {rows, shape.channels, shape.height, shape.width},
                                   .channels_last = finishing_.channels_last,
                                   .unfinished = spec_.finish_on_device()},
                                  {.name = "label", .dtype = DType::kInt64, .shape = {rows}}};
  pack(arrays);
  return arrays;
}

template <class Action>
auto ImagePipeline::naming(std::int64_t sample, const Action& action) const {
  const CrashNote note(reads_files() ? dataset().path(sample) : "");
  try {
    return action();
  } catch (const SampleError& error) {
    fail<SampleError>("cannot read {}: {}", dataset().path(sample), error.what());
  } catch (const ConfigError& error) {
    fail<ConfigError>("cannot transform {}: {}", dataset().path(sample), error.what());
  }
}

Loaded ImagePipeline::load(std::int64_t sample) const {
  return naming(sample, [&] { return source_.load(sample); });
}

ImageView ImagePipeline::render(std::int64_t sample, const Loaded& loaded, std::int64_t epoch,
                                std::int64_t position, Shape* decoded) const {
  const StageTimer timer(Stage::kDecode);
  thread_effort.origin = loaded.origin;
  ImageView image;
  naming(sample, [&] {
    source_.decode(sample, loaded, [&](ImageReader& reader, std::optional<std::size_t> form) {
      const Geometry geometry =
          plan(spec_, form ? forms_[*form] : 0, spec_.transforms_size(), reader.shape(),
               Random(spec_.augment_seed(), spec_.augment_salt(), epoch, position));
      if (decoded != nullptr) *decoded = reader.shape();
      image = render_timed(geometry, reader);
    });
  });
  return image;
}

void ImagePipeline::write(std::int64_t sample, const ImageView& image,
                          const std::vector<ArrayLayout>& layout, int row,
                          std::uint8_t* batch) const {
  const auto row_of = [&](const ArrayLayout& array) {
    return batch + array.offset_bytes + row * (array.size_bytes() / array.shape[0]);
  };
  const StageTimer timer(Stage::kFinish);
  thread_local Buffer scratch;
  finish_image(image, finishing_, scratch, row_of(layout[0]));
  const std::int64_t label = dataset().label(sample);
  std::memcpy(row_of(layout[1]), &label, sizeof label);
}

}  // namespace stoker
