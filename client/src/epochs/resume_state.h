#pragma once

#include <cstdint>
#include <string>

#include "client/src/epochs/progress.h"
#include "client/src/epochs/sharding.h"

namespace stoker {

std::string write_state(std::uint64_t fingerprint, const Sharding& sharding,
                        const Progress::Mark& mark);

/// Gives `sharding` the state's seeds. Throws ConfigError, and changes nothing, if the state is not
/// one of this dataset and this order.
Progress::Mark read_state(const std::string& json, std::uint64_t fingerprint, Sharding& sharding);

}  // namespace stoker
