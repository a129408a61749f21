#include "server/stream/keeping.h"

#include <algorithm>
#include <cmath>

#include "server/augment/canvas.h"
#include "server/augment/framing.h"
#include "server/cache/kept_pixels.h"
#include "server/stream/timed_reader.h"

namespace stoker {
namespace {

/// Keeping a sample's pixels pays from about its sixth visit. Under a global shuffle over more
/// nodes than this, a run of usual length brings too few to each.
constexpr int kMostNodesForPixels = 8;

/// The part of the dataset that a node visits over all epochs.
double visited_part(const proto::Pipeline& spec) {
  const double ranks = std::max(spec.share().world_size(), 1);
  if (spec.order().kind() == proto::Order::SEQUENTIAL) return 1 / ranks;
  return spec.order().node_ranks().empty() ? 1 : spec.order().node_ranks_size() / ranks;
}

bool is_fixed_framing(const proto::Transform& transform) {
  return transform.has_resize() || transform.has_center_crop() || transform.has_pad();
}

Geometry plan(const proto::Pipeline& spec, int transforms, const Shape& image) {
  Geometry geometry(image);
  Random unused(0, 0, 0, 0);
  for (int i = 0; i < transforms; ++i) reframe(spec.transforms(i), unused, geometry);
  return geometry;
}

SampleSource::Form form_after(const proto::Pipeline& spec, int transforms) {
  proto::Pipeline start;
  start.set_grayscale(spec.grayscale());
  start.set_exif_transpose(spec.exif_transpose());
  for (int i = 0; i < transforms; ++i) *start.add_transforms() = spec.transforms(i);
  const auto make = [&spec, transforms](ImageReader& image, Item& item) {
    if (transforms == 0) return keep_pixels(image, item);
    const StageTimer timer(Stage::kAugment);
    thread_local Canvas canvas;
    TimedReader timed(image);
    canvas.begin(timed);
    canvas.geometry() = plan(spec, transforms, image.shape());
    MemoryReader result(canvas.view());
    keep_pixels(result, item);
  };
  return {.key = start.SerializeAsString(),
          .transforms = transforms,
          .shape = [&spec, transforms](
                       const Shape& image) { return plan(spec, transforms, image).shape(); },
          .make = make};
}

}  // namespace

bool is_borrowing(const proto::Pipeline& spec, int daemons) {
  // A node that stays on its shard is the only one to read it.
  return daemons > 1 && spec.cache() != proto::CACHE_NONE && visited_part(spec) == 1 &&
         spec.order().kind() != proto::Order::NODE_SHUFFLED;
}

SampleSource::Keeping plan_keeping(const proto::Pipeline& spec, const Dataset& dataset, int rank,
                                   int daemons) {
  const bool borrows = is_borrowing(spec, daemons);
  SampleSource::Keeping keeping{
      .indexes = spec.cache() <= proto::CACHE_INDEX,
      .files = spec.cache() <= proto::CACHE_ENCODED,
      .visited_samples = std::llround(dataset.size() * visited_part(spec)),
      .rank = borrows ? rank : 0,
      .daemons = borrows ? daemons : 1};
  const bool is_spread = visited_part(spec) == 1 && spec.share().world_size() > 1;
  // A mask is checked against its image's own size, and turned by that file's tag.
  const bool has_masks = dataset.schema().has_masks;
  if (spec.cache() != proto::CACHE_AUTO || (is_spread && daemons > kMostNodesForPixels) ||
      (has_masks && spec.exif_transpose())) {
    return keeping;
  }
  // The pipeline's deterministic start, and else the decoded image, which may be the smaller.
  const auto& all = spec.transforms();
  const auto fixed =
      static_cast<int>(std::ranges::find_if_not(all, is_fixed_framing) - all.begin());
  if (fixed > 0 && !has_masks) keeping.forms.push_back(form_after(spec, fixed));
  keeping.forms.push_back(form_after(spec, 0));
  return keeping;
}

}  // namespace stoker
