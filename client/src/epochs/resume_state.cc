#include "client/src/epochs/resume_state.h"

#include <algorithm>
#include <utility>

#include "common/fail.h"
#include "common/json.h"
#include "common/versions.h"
#include "proto/state.pb.h"

namespace stoker {

std::string write_state(std::uint64_t fingerprint, const Sharding& sharding,
                        const Progress::Mark& mark) {
  proto::State state;
  state.set_version(kStateVersion);
  state.set_fingerprint(fingerprint);
  state.set_order(sharding.layout);
  *state.mutable_node_ranks() = sharding.order.node_ranks();
  state.set_order_seed(sharding.order.seed());
  state.set_augment_seed(sharding.augment_seed);
  state.set_epoch(mark.cursor.epoch);
  state.set_consumed(mark.cursor.consumed);
  state.set_finished(mark.finished);
  if (mark.sampled_digest) state.set_sampled_digest(*mark.sampled_digest);
  if (mark.following_epoch) state.set_following_epoch(*mark.following_epoch);
  if (mark.batches_digest) state.set_batches_digest(*mark.batches_digest);
  if (sharding.order.kind() == proto::Order::SENT) {
    state.set_sampled_rank(static_cast<int>(sharding.augment_salt));
  }
  return to_json(state);
}

Progress::Mark read_state(const std::string& json, std::uint64_t fingerprint, Sharding& sharding) {
  proto::State state;
  const bool parsed = from_json(json, state);
  if (state.version() > kStateVersion) {
    fail<ConfigError>("the resume state has version {}, and this Stoker reads up to {}; upgrade it",
                      state.version(), kStateVersion);
  }
  // A missing value must not pass for a zero.
  if (!parsed || !state.has_order_seed() || !state.has_augment_seed() || !state.has_epoch() ||
      !state.has_consumed() || !state.has_finished() || state.version() == 0 ||
      state.fingerprint() == 0 || state.consumed() < 0 || state.order().empty()) {
    throw ConfigError("this is not a whole resume state; pass what state_dict() gave");
  }
  if (state.fingerprint() != fingerprint) {
    throw ConfigError(
        "the resume state is of another dataset, or samples have since been added, removed or "
        "renamed; restore them, or start a new epoch with set_epoch()");
  }
  if (state.order() != sharding.layout) {
    fail<ConfigError>(
        "the resume state's order is {}, and this loader's is {}; make them agree, or start a new "
        "epoch with set_epoch()",
        state.order(), sharding.layout);
  }
  const auto& own = sharding.order.node_ranks();
  if (!std::ranges::equal(own, state.node_ranks()) &&
      std::ranges::find_first_of(own, state.node_ranks()) != own.end()) {
    throw ConfigError(
        "the ranks are on other nodes than when the resume state was saved, which "
        "shuffle=\"node\" cannot follow; launch as before, or start a new epoch with set_epoch()");
  }
  // Each rank's sampler may draw from a seed of its own.
  const bool is_own_order =
      !state.has_sampled_rank() || std::cmp_equal(state.sampled_rank(), sharding.augment_salt);
  if (is_own_order) sharding.order.set_seed(state.order_seed());
  sharding.augment_seed = state.augment_seed();
  Progress::Mark mark{{state.epoch(), state.consumed()}, state.finished()};
  if (state.has_sampled_digest() && is_own_order) mark.sampled_digest = state.sampled_digest();
  if (state.has_batches_digest() && is_own_order) mark.batches_digest = state.batches_digest();
  if (state.has_following_epoch() && !sharding.shares_epochs)
    mark.following_epoch = state.following_epoch();
  return mark;
}

}  // namespace stoker
