#pragma once

#include <memory>

#include "server/dataset/file_list.h"

namespace stoker::dataset {

/// From a listing that has the masks' paths. Throws ConfigError.
std::shared_ptr<Dataset> segmentation_folder_of(proto::Listing listing, const std::string& masks,
                                                std::vector<std::string> warnings = {});

}  // namespace stoker::dataset
