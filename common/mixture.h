#pragma once

// A Mix's epochs. Nothing here takes time or memory in proportion to the number of samples.

#include <optional>
#include <span>

#include "common/order.h"

namespace stoker {

namespace proto {
class Mixture;
}

/// Gives each dataset its share of an epoch, to within one sample. Throws ConfigError.
proto::Mixture apportion(std::span<const std::int64_t> sizes, std::span<const double> weights,
                         std::optional<std::int64_t> length);
/// Throws ConfigError if those would be refused, whatever the datasets' sizes.
void check_mix(std::int64_t datasets, std::span<const double> weights,
               std::optional<std::int64_t> length);

/// The dataset's size, unless it has a mixture.
std::int64_t epoch_size(const proto::Mixture& mixture, std::int64_t dataset_size);
/// Throws ConfigError unless it is empty, or draws from just so many samples.
void check_mixture(const proto::Mixture& mixture, std::int64_t dataset_size);

/// `positions` itself if the order has no mixture. Otherwise, that says which positions of the
/// mixed epoch are taken, and the result which samples stand there.
std::shared_ptr<const EpochOrder> with_mixture(std::shared_ptr<const EpochOrder> positions,
                                               const proto::Order& order, std::int64_t epoch);

/// What indexing a Mix gives: the sample at that position of epoch 0, under seed 0.
std::int64_t indexed_sample(const proto::Mixture& mixture, std::int64_t index);

}  // namespace stoker
