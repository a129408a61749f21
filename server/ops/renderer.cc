#include "server/ops/renderer.h"

#include <algorithm>

namespace stoker::ops {

ImageView Renderer::render(const Geometry& geometry, ImageReader& source, Buffer& result_memory) {
  const Shape image = source.shape();
  // Crops and flips alone still need a step to copy them out.
  const Step copy{.x = {{image.whole().x}, image.width}, .y = {{image.whole().y}, image.height}};
  const std::span steps = geometry.steps().empty() ? std::span(&copy, 1) : geometry.steps();
  passes_.resize(std::max(passes_.size(), steps.size()));

  AxisView x = geometry.x();
  AxisView y = geometry.y();
  for (std::size_t i = steps.size(); i-- > 0;) {
    Pass& pass = passes_[i];
    const Step& step = pass.step = steps[i];
    pass.shape = {x.span.size, y.span.size, image.channels};
    if (step.resizes) {
      x = {pass.filter_x.build(step.x, x, step.resampling).needed};
      y = {pass.filter_y.build(step.y, y, step.resampling).needed};
    } else {
      pass.map_x.build(step.x, x, step.pad_mode);
      pass.map_y.build(step.y, y, step.pad_mode);
      x = {pass.map_x.needed};
      y = {pass.map_y.needed};
    }
  }
  source.select({x.span, y.span});

  ImageView result;
  for (Pass& pass : std::span(passes_).first(steps.size())) {
    MemoryReader previous(result);
    previous.select(result.shape.whole());
    ImageReader& input = result.data == nullptr ? source : previous;
    Buffer& memory = &pass == &passes_[steps.size() - 1] ? result_memory : pass.out;
    const PackedImage out = PackedImage::in(memory, pass.shape);
    if (pass.step.resizes) {
      resample(input, pass.filter_x.filter(), pass.filter_y.filter(), pass.step.height_first,
               scratch_, out);
    } else {
      copy_padded(input, pass.map_x, pass.map_y, pass.step.fill, out);
    }
    result = out.view();
  }
  return result;
}

}  // namespace stoker::ops
