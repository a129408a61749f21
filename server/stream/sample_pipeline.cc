#include "server/stream/sample_pipeline.h"

#include <deque>

#include "common/fail.h"
#include "common/versions.h"
#include "server/augment/augmenter.h"
#include "server/codec/decode.h"
#include "server/codec/orientation.h"
#include "server/stream/keeping.h"
#include "server/stream/timed_reader.h"
#include "server/system/crash_note.h"
#include "server/system/memory_claim.h"

namespace stoker {
namespace {

constexpr int kMaxViews = 64;

Shapes checked_shapes(const proto::Pipeline& spec, const Schema& schema) {
  if (spec.version() != kPipelineVersion) {
    fail<ConfigError>("the pipeline has version {}, and this daemon reads version {}",
                      spec.version(), kPipelineVersion);
  }
  if (schema.images == Schema::Images::kNone) {
    if (spec.transforms().empty() && spec.views().empty() && spec.finish().dtype() == proto::UINT8)
      return {};
    throw ConfigError("the dataset has no images, so it takes no transform and no dtype");
  }
  const Shape shape =
      validate(spec.transforms(),
               schema.has_files() ? Shape{.channels = spec.grayscale() ? 1 : 3} : schema.raw_shape);
  if (schema.has_masks) {
    if (!spec.views().empty()) throw ConfigError("a sample with a mask cannot have Views");
    if (spec.mask_fill() < 0 || spec.mask_fill() > 255) {
      fail<ConfigError>("mask_fill is {}, but must be from 0 to 255", spec.mask_fill());
    }
    return {shape, {shape.width, shape.height, 1}};
  }
  if (spec.views_size() > kMaxViews) {
    fail<ConfigError>("{} views are over the limit of {}", spec.views_size(), kMaxViews);
  }
  Shapes views;
  for (const proto::Steps& view : spec.views()) views.push_back(validate(view.transforms(), shape));
  return views.empty() ? Shapes{shape} : views;
}

/// A mask is taken to be stored as its image is, unless it has a tag of its own or fits only the
/// upright image.
ImageView upright_mask(const ImageView& mask, const Loaded& loaded, const Shape& upright) {
  constexpr int kFirstSideways = 5;
  thread_local Buffer turned;
  int orientation = orientation_of(loaded.record.mask->bytes());
  if (orientation == kUpright) {
    orientation = orientation_of(loaded.bytes);
    if (orientation >= kFirstSideways && mask.shape.width != upright.height) return mask;
  }
  return orientation == kUpright ? mask : turn_upright(mask, orientation, turned);
}

}  // namespace

SamplePipeline::SamplePipeline(proto::Pipeline spec, const std::shared_ptr<SampleStore>& store,
                               Cache& cache, int rank, int daemons)
    : spec_(std::move(spec)),
      expected_shapes_(checked_shapes(spec_, store->dataset().schema())),
      borrows_(store->dataset().schema().has_files() && is_borrowing(spec_, daemons)),
      source_(store, cache, {spec_.grayscale() ? 1 : 3, spec_.exif_transpose()},
              plan_keeping(spec_, store->dataset(), rank, daemons)),
      writer_(spec_, store->dataset().schema(), expected_shapes_) {}

template <class Action>
auto SamplePipeline::naming(std::int64_t sample, const Action& action) const {
  const CrashNote note(dataset().schema().has_files() ? dataset().path(sample) : "");
  try {
    return action();
  } catch (const SampleError& error) {
    fail<SampleError>("cannot read {}: {}", dataset().path(sample), error.what());
  } catch (const OutOfMemory& error) {
    fail<SampleError>("cannot read {}: {}", dataset().path(sample), error.what());
  } catch (const ConfigError& error) {
    fail<ConfigError>("cannot transform {}: {}", dataset().path(sample), error.what());
  }
}

Loaded SamplePipeline::load(std::int64_t sample) const {
  return naming(sample, [&] {
    Loaded loaded = source_.load(sample);
    loaded.record = dataset().read_record(sample);
    loaded.size_bytes += loaded.record.size_bytes();
    return loaded;
  });
}

Record SamplePipeline::load_record(std::int64_t sample) const {
  return naming(sample, [&] { return dataset().read_record(sample); });
}

Rendered SamplePipeline::render(std::int64_t sample, Loaded& loaded, std::int64_t epoch,
                                std::int64_t position, Shape* decoded) const {
  const StageTimer timer(Stage::kDecode);
  thread_effort.origin = loaded.origin;
  Rendered rendered{.fields = std::move(loaded.record.fields),
                    .caption = std::move(loaded.record.caption)};
  if (expected_shapes_.empty()) return rendered;
  const Random random(spec_.augment_seed(), spec_.augment_salt(), epoch, position);
  const int part = dataset().part(sample);
  Shape shape;
  naming(sample, [&] {
    source_.decode(sample, loaded, [&](ImageReader& image, int transforms_done) {
      shape = image.shape();
      rendered.pictures.clear();
      draw(image, transforms_done, random, part, rendered);
    });
    if (loaded.record.mask) rendered.pictures.push_back({draw_mask(loaded, shape, random, part)});
  });
  if (decoded != nullptr) *decoded = shape;
  return rendered;
}

void SamplePipeline::draw(ImageReader& image, int first, Random random, int part,
                          Rendered& rendered) const {
  const StageTimer timer(Stage::kAugment);
  thread_local Canvas canvas;
  thread_local std::deque<Canvas> view_canvases;
  TimedReader timed(image);
  canvas.begin(timed);
  Augmenter augmenter(canvas, random, part);
  augmenter.apply(spec_.transforms(), first);
  if (spec_.views().empty()) rendered.pictures.push_back({canvas.view(), augmenter.erasure()});

  for (const proto::Steps& view : spec_.views()) {
    if (view_canvases.size() == rendered.pictures.size()) view_canvases.emplace_back();
    Canvas& own = view_canvases[rendered.pictures.size()];
    MemoryReader shared(canvas.view());
    own.begin(shared);
    Augmenter further(own, random, part);
    further.apply(view.transforms());
    rendered.pictures.push_back({own.view(), further.erasure()});
  }
}

ImageView SamplePipeline::draw_mask(const Loaded& loaded, const Shape& image, Random random,
                                    int part) const {
  thread_local Buffer scratch;
  thread_local Canvas canvas;
  ImageView mask;
  try {
    mask = decode_mask(loaded.record.mask->bytes(), scratch);
    if (spec_.exif_transpose()) mask = upright_mask(mask, loaded, image);
    if (mask.shape.width != image.width || mask.shape.height != image.height) {
      fail<SampleError>("it is {} x {}, and the image {} x {}", mask.shape.height, mask.shape.width,
                        image.height, image.width);
    }
  } catch (const SampleError& error) {
    fail<SampleError>("its mask {}: {}", loaded.record.mask_path, error.what());
  }
  const StageTimer timer(Stage::kAugment);
  MemoryReader reader(mask);
  canvas.begin(reader);
  Augmenter(canvas, random, part, spec_.mask_fill()).apply(spec_.transforms());
  return canvas.view();
}

}  // namespace stoker
