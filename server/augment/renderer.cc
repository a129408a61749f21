#include "server/augment/renderer.h"

#include <algorithm>

namespace stoker {

ImageView Renderer::render(const Geometry& geometry, ImageReader& source, Buffer& result_memory) {
  const Shape image = source.shape();
  // Crops and flips alone still need a step to copy them out.
  const Step copy{.x = {{image.whole().x}, image.width}, .y = {{image.whole().y}, image.height}};
  const std::span steps = geometry.steps().empty() ? std::span(&copy, 1) : geometry.steps();
  stages_.resize(std::max(stages_.size(), steps.size()));

  AxisView x = geometry.x();
  AxisView y = geometry.y();
  for (std::size_t i = steps.size(); i-- > 0;) {
    Stage& stage = stages_[i];
    const Step& step = stage.step = steps[i];
    stage.shape = {x.span.size, y.span.size, image.channels};
    if (step.resizes) {
      x = {stage.filter_x.build(step.x, x, step.interpolation).needed};
      y = {stage.filter_y.build(step.y, y, step.interpolation).needed};
    } else {
      stage.map_x.build(step.x, x, step.pad_mode);
      stage.map_y.build(step.y, y, step.pad_mode);
      x = {stage.map_x.needed};
      y = {stage.map_y.needed};
    }
  }
  source.select({x.span, y.span});

  ImageView result;
  for (Stage& stage : std::span(stages_).first(steps.size())) {
    MemoryReader previous(result);
    previous.select(result.shape.whole());
    ImageReader& input = result.data == nullptr ? source : previous;
    Buffer& memory = &stage == &stages_[steps.size() - 1] ? result_memory : stage.out;
    std::uint8_t* out = memory.resize(stage.shape.size_bytes());
    if (stage.step.resizes) {
      resample(input, stage.filter_x.filter(), stage.filter_y.filter(), stage.step.height_first,
               scratch_, out);
    } else {
      copy_padded(input, stage.map_x, stage.map_y, stage.step.fill, out);
    }
    result = packed_view(out, stage.shape);
  }
  return result;
}

}  // namespace stoker
