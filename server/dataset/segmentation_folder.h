#pragma once

#include <memory>

#include "server/dataset/dataset.h"

namespace stoker {

/// Pairs the files below two folders whose paths differ only in their extensions. Throws
/// ConfigError.
std::shared_ptr<Dataset> open_segmentation_folder(const std::string& images,
                                                  const std::string& masks);

}  // namespace stoker
