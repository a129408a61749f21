#pragma once

#include "proto/status.pb.h"

namespace stoker::control {

/// Whether a verdict is on the last seconds, where anything happened in those, or on all time.
enum class Period : std::uint8_t { kRecent, kWholeRun };

/// Why this node's trainers wait, if they do.
proto::Verdict judge_node(const proto::Status& node, Period period);
proto::Verdict judge_job(const google::protobuf::RepeatedPtrField<proto::Status>& nodes,
                         Period period);

}  // namespace stoker::control
