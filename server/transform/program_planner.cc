#include "server/transform/program_planner.h"

#include "common/fail.h"

namespace stoker::transform {
namespace {

constexpr int kMaxViews = 64;

/// A mask moves with its image, and keeps its values.
void follow_with_mask(const proto::Chain& image, std::uint32_t fill, int channels,
                      proto::Chain& mask) {
  const auto fill_in = [&](auto& operation) {
    operation.clear_fill();
    for (int byte = 0; byte < channels; ++byte) {
      operation.add_fill(static_cast<std::uint8_t>(fill >> 8 * byte));
    }
  };
  for (const proto::Operation& operation : image.operations()) {
    const bool moves = operation.has_crop() || operation.has_flip() || operation.has_resize() ||
                       operation.has_pad() || operation.has_warp();
    if (!moves) continue;
    proto::Operation& own = *mask.add_operations() = operation;
    if (own.has_resize()) own.mutable_resize()->set_interpolation(proto::NEAREST);
    if (own.has_pad()) fill_in(*own.mutable_pad());
    if (own.has_warp()) {
      own.mutable_warp()->set_interpolation(proto::NEAREST);
      fill_in(*own.mutable_warp());
    }
  }
}

}  // namespace

ProgramPlanner::ProgramPlanner(const proto::Pipeline& pipeline, const Shape& images, bool has_masks)
    : pipeline_(pipeline),
      after_trunk_{images},
      trunk_(pipeline.transforms(), after_trunk_),
      has_masks_(has_masks) {
  if (has_masks && !pipeline.views().empty()) {
    throw ConfigError("a sample with a mask cannot have Views");
  }
  if (pipeline.views_size() > kMaxViews) {
    fail<ConfigError>("{} views are over the limit of {}", pipeline.views_size(), kMaxViews);
  }
  for (const proto::Steps& view : pipeline.views()) {
    views_.emplace_back(view.transforms(), outputs_.emplace_back(after_trunk_));
  }
  if (views_.empty()) outputs_.push_back(after_trunk_);
  if (!has_masks) return;
  outputs_.push_back({{after_trunk_.shape.width, after_trunk_.shape.height, 1}, true});
}

std::string ProgramPlanner::fixed_transforms() const {
  proto::Steps fixed;
  const auto first = pipeline_.transforms().begin();
  fixed.mutable_transforms()->Add(first, first + trunk_.fixed_transforms());
  return fixed.SerializeAsString();
}

void ProgramPlanner::plan(const Shape& image, Random random, int part, proto::Program& program,
                          int mask_channels) const {
  proto::Program::Input& input = *program.add_inputs();
  ChainBuilder trunk(*input.mutable_chain(), image, random, part);
  input.set_fixed_operations(trunk_.plan(trunk));
  for (const Sequence& view : views_) {
    ChainBuilder branch(*trunk.chain().add_branches(), trunk.shape(), random, part);
    view.plan(branch);
  }
  if (has_masks_) {
    follow_with_mask(input.chain(), pipeline_.mask_fill(), mask_channels,
                     *program.add_inputs()->mutable_chain());
  }
}

}  // namespace stoker::transform
