#pragma once

// For Stoker's own libraries. Not part of the public interface.

#include <optional>
#include <string>

#include "stoker/export.h"
#include "stoker/options.h"

namespace stoker::detail {

struct RankInfo {
  int rank = 0;
  int world_size = 1;
  /// On its host, where the launcher tells that, and otherwise the rank.
  int local_rank = 0;
};

/// The given self, else the launcher's, else a world of one. Throws ConfigError.
STOKER_EXPORT RankInfo find_rank(std::optional<int> rank, std::optional<int> world_size);

/// Waits until the `group_size` consecutive ranks around `self` have come with the same key, and
/// gives each the value of the first. The daemons relay it over MPI.
STOKER_EXPORT std::string share_from_first(const std::string& key, const std::string& value,
                                           RankInfo self, int group_size,
                                           const std::optional<std::string>& service,
                                           Seconds timeout);

}  // namespace stoker::detail
