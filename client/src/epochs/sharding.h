#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/launcher.h"
#include "proto/protocol.pb.h"
#include "stoker/options.h"

namespace stoker {

/// What Python's samplers and torch add to the options.
struct Sampling {
  enum class Kind : std::uint8_t { kNone, kTorchDistributed, kForeign };

  Kind kind = Kind::kNone;
  /// A DistributedSampler's own, or what a foreign one is to draw from.
  std::uint64_t sampler_seed = 0;
  bool drop_tail = false;
  /// Stands in for a seed that the user did not give, where ranks need not agree.
  std::uint64_t default_seed = 0;
  /// The rank and world size of torch.distributed, where that has been started.
  std::optional<std::pair<int, int>> process_group;
  /// A framework may yet give each rank its share, so only a pass warns that it has not.
  bool may_be_sharded_later = false;
};

/// Which positions a loader takes, and what stands at them.
struct Sharding {
  proto::Order order;
  proto::Share share;
  std::uint64_t augment_seed = 0;
  std::uint64_t augment_salt = 0;
  /// Ranks must stay in one epoch, whatever one of them peeks at.
  bool shares_epochs = false;
  /// How many ranks each shuffle the whole dataset. More than one gets a warning.
  int repeating_ranks = 1;
  /// What must be the same for a resume state's position to keep its meaning.
  std::string layout;
};

/// From the options, else the process group, else the launcher. Throws ConfigError.
std::optional<Placement> placement_of(const LoaderOptions& options, const Sampling& sampling = {});

/// Throws ConfigError.
Sharding plan_sharding(const LoaderOptions& options, const Sampling& sampling,
                       const proto::Welcome& daemon, const proto::Mixture& mixture);

}  // namespace stoker
