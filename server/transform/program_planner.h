#pragma once

#include <vector>

#include "proto/pipeline.pb.h"
#include "server/transform/transform.h"

namespace stoker::transform {

/// Plans the programs of one pipeline. A program's first input is the image, and its second the
/// mask, if there is one. Any thread may use it.
class ProgramPlanner {
 public:
  /// `images` is the dataset's shape, with a width of 0 if sizes differ. The pipeline must outlast
  /// the planner. Throws ConfigError.
  ProgramPlanner(const proto::Pipeline& pipeline, const Shape& images, bool has_masks);

  /// The image or its views, and then the mask.
  const std::vector<program::Output>& outputs() const { return outputs_; }
  /// The transforms at the start whose result is the same at each visit, serialised.
  std::string fixed_transforms() const;

  /// Fills in the chains. The sources are left out, since an image must have been read for its
  /// size to be known. Throws ConfigError if a transform does not suit the image.
  void plan(const Shape& image, Random random, int part, proto::Program& program,
            int mask_channels = 1) const;

 private:
  const proto::Pipeline& pipeline_;
  Images after_trunk_;
  Sequence trunk_;
  std::vector<Sequence> views_;
  bool has_masks_;
  std::vector<program::Output> outputs_;
};

}  // namespace stoker::transform
