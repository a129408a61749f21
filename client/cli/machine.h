#pragma once

#include <algorithm>
#include <optional>

#include "client/src/connection/child.h"
#include "client/src/connection/private_daemon.h"
#include "common/json.h"
#include "proto/status.pb.h"

namespace stoker {

/// What a daemon would find here. None if it does not run.
inline std::optional<proto::Machine> ask_daemon_about_machine() {
  proto::Machine machine;
  const auto answer = output_of({daemon_program(), "--describe"});
  const bool runs =
      answer && from_json(answer->substr(std::min(answer->find('{'), answer->size())), machine);
  return runs ? std::optional(machine) : std::nullopt;
}

}  // namespace stoker
