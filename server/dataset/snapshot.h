#pragma once

#include <memory>

#include "proto/dataset.pb.h"
#include "server/dataset/dataset.h"

namespace stoker::dataset {

/// A Zstandard frame's content, which lies in `out`. Throws ConfigError.
std::string_view decompress(const std::string& frame, Buffer& out);

/// Without frames if the dataset is not a listing of files, or too large a one for a message.
proto::Snapshot take_snapshot(const Dataset& dataset);

/// The dataset as it was then, without a look at storage. Throws ConfigError, also if it does not
/// have that fingerprint.
std::shared_ptr<const Dataset> restore_snapshot(const proto::Dataset& spec,
                                                std::uint64_t fingerprint,
                                                const proto::Snapshot& snapshot);

}  // namespace stoker::dataset
