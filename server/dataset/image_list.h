#pragma once

#include <memory>

#include "proto/dataset.pb.h"
#include "server/dataset/dataset.h"

namespace stoker::dataset {

/// Reads CSV, TSV or `path label` lines, as docs/datasets.md describes. `spec` names the list.
/// Throws ConfigError.
proto::Listing parse_image_list(std::string_view text, const proto::Dataset::ImageList& spec);

}  // namespace stoker::dataset
