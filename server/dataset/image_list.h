#pragma once

#include <memory>

#include "proto/pipeline.pb.h"
#include "server/dataset/dataset.h"

namespace stoker {

/// Reads CSV, TSV or `path label` lines, as docs/datasets.md describes. Throws ConfigError.
std::shared_ptr<Dataset> open_image_list(const proto::Dataset::ImageList& spec);

/// The same for a list in memory. `spec` names it.
proto::Listing parse_image_list(std::string_view text, const proto::Dataset::ImageList& spec);

}  // namespace stoker
