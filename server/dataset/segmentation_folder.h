#pragma once

#include <memory>

#include "server/dataset/file_list.h"

namespace stoker {

/// Pairs the files below two folders whose paths differ only in their extensions. Throws
/// ConfigError.
std::shared_ptr<Dataset> open_segmentation_folder(const std::string& images,
                                                  const std::string& masks);

/// The same from a listing that has the masks' paths.
std::shared_ptr<Dataset> segmentation_folder_of(proto::Listing listing, const std::string& masks,
                                                std::vector<std::string> warnings = {});

}  // namespace stoker
