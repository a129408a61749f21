#pragma once

#include <vector>

#include "proto/program.pb.h"
#include "server/image/image.h"

namespace stoker::program {

/// What is known of one output before anything is read.
struct Output {
  /// A width of 0 stands for a size that only the image can tell.
  Shape shape;
  bool is_mask = false;
  /// The finishing step may have to erase a part of it.
  bool may_be_erased = false;

  bool operator==(const Output&) const = default;
};

/// Checks all of a client's program that does not depend on its images. Throws ConfigError.
std::vector<Output> validate(const proto::Program& program, Bytes attached = {});

}  // namespace stoker::program
