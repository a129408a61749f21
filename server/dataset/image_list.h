#pragma once

// Tables of images, as docs/datasets.md describes them. Both throw ConfigError.

#include <memory>

#include "proto/dataset.pb.h"
#include "server/dataset/dataset.h"
#include "server/dataset/table/text_window.h"

namespace stoker::dataset {

/// From a text list or JSON Lines. `version` is the file's.
std::shared_ptr<Dataset> read_image_list(const proto::Dataset::ImageList& spec, TextWindow& text,
                                         storage::Version version, Progress& progress);
/// From what a client has read.
std::shared_ptr<Dataset> read_image_list(const proto::Dataset::ImageList& spec,
                                         const proto::Table& table, Progress& progress);

}  // namespace stoker::dataset
