#pragma once

#include <memory>
#include <span>
#include <vector>

#include "common/erase_mix.h"
#include "server/program/source_image.h"

namespace stoker::program {

/// One output of a program, which only has to be finished.
struct Picture {
  /// Lies in the executing thread's scratch memory, unless `kept` holds it.
  ImageView image;
  Erasure erasure;
  std::shared_ptr<const Buffer> kept;
};

/// Runs a program on the images of its inputs, and gives its outputs. They hold until this thread
/// runs another. Throws SampleError for damage, and ConfigError for an operation that does not suit
/// its image. A client's program must have passed validate().
std::vector<Picture> execute(const proto::Program& program, std::span<SourceImage* const> images);

}  // namespace stoker::program
