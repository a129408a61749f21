#pragma once

// The verdict's part on loaders whose samples come from the user's Python code.

#include <string>

#include "proto/status.pb.h"

namespace stoker::control {

/// For a node whose trainers wait for that code. `waiting` says how much.
proto::Verdict blame_python(const proto::Status& node, const proto::Totals& totals,
                            const std::string& waiting);

/// Sentences on why a loader is not native and where its time goes, each after a space. Nothing if
/// all are native.
std::string describe_python(const proto::Status& node, const proto::Totals& totals);

}  // namespace stoker::control
