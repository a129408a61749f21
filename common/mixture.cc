#include "common/mixture.h"

#include <cmath>
#include <numeric>

#include "common/fail.h"
#include "common/keyed_permutation.h"
#include "proto/pipeline.pb.h"

namespace stoker {
namespace {

/// Up to these, doubles still give each share to within one sample.
constexpr std::int64_t kMaxMixLength = std::int64_t{1} << 40;
constexpr std::int64_t kMaxMixedDatasets = 4096;

struct Side {
  bool is_first;
  /// So many earlier positions are on the same side.
  std::int64_t rank;
};

/// Deals `size` positions to two sides, of which the first gets `firsts`. Each half of a range gets
/// its share of those, rounded up or down at random. So a position's side and rank follow from the
/// ranges that hold it, and every part of an epoch has nearly the proportions of the whole.
Side side_of(std::int64_t position, std::int64_t size, std::int64_t firsts, std::uint64_t key) {
  std::int64_t begin = 0;
  std::int64_t firsts_before = 0;
  while (firsts != 0 && firsts != size) {
    const std::int64_t half = size / 2;
    key = scramble(key + 1);
    const __uint128_t rounding = __uint128_t{key} * size >> 64;
    const auto in_half =
        static_cast<std::int64_t>((static_cast<__uint128_t>(firsts) * half + rounding) / size);
    if (position < begin + half) {
      size = half;
      firsts = in_half;
    } else {
      begin += half;
      size -= half;
      firsts_before += in_half;
      firsts -= in_half;
      key = ~key;
    }
  }
  if (firsts == 0) return {false, position - firsts_before};
  return {true, firsts_before + position - begin};
}

std::vector<std::int64_t> sums_before(const google::protobuf::RepeatedField<std::int64_t>& terms) {
  std::vector<std::int64_t> sums(terms.size() + 1);
  std::partial_sum(terms.begin(), terms.end(), sums.begin() + 1);
  return sums;
}

class Mixed final : public EpochOrder {
 public:
  Mixed(std::shared_ptr<const EpochOrder> positions, const proto::Order& order, std::int64_t epoch)
      : positions_(std::move(positions)),
        seed_(order.kind() == proto::Order::MIXED || order.mixes_by_seed() ? order.seed() : 0),
        epoch_(epoch),
        key_(Random(seed_, kSalt, epoch, 0).bits()),
        starts_(sums_before(order.mixture().sizes())),
        drawn_(sums_before(order.mixture().counts())) {}

  std::int64_t sample_at(std::int64_t position) const override {
    std::int64_t rank = positions_->sample_at(position);
    if (rank < 0 || rank >= drawn_.back()) {
      fail<ConfigError>("the sampler gave index {}, but the Mix's length is {}", rank,
                        drawn_.back());
    }
    std::size_t first = 0;
    for (std::size_t end = drawn_.size() - 1; end - first > 1;) {
      const std::size_t middle = (first + end) / 2;
      const Side side = side_of(rank, drawn_[end] - drawn_[first], drawn_[middle] - drawn_[first],
                                scramble(key_ + middle));
      (side.is_first ? end : first) = middle;
      rank = side.rank;
    }
    return starts_[first] + walk(first, rank);
  }

 private:
  /// Apart from the numbers of augmentation and of other orders.
  static constexpr std::uint64_t kSalt = std::uint64_t{1} << 63;

  /// A dataset is gone through again and again, each time in a new order, whatever the epochs.
  std::int64_t walk(std::size_t dataset, std::int64_t rank) const {
    const std::int64_t size = starts_[dataset + 1] - starts_[dataset];
    const __uint128_t step =
        static_cast<__uint128_t>(epoch_) * (drawn_[dataset + 1] - drawn_[dataset]) + rank;
    const Random keys(seed_, kSalt, static_cast<std::uint64_t>(step / size), dataset + 1);
    return KeyedPermutation(keys, size).sample_at(static_cast<std::int64_t>(step % size));
  }

  std::shared_ptr<const EpochOrder> positions_;
  std::uint64_t seed_;
  std::int64_t epoch_;
  std::uint64_t key_;
  /// The samples that the datasets before each have, and that they give to an epoch.
  std::vector<std::int64_t> starts_;
  std::vector<std::int64_t> drawn_;
};

}  // namespace

void check_mix(std::int64_t datasets, std::span<const double> weights,
               std::optional<std::int64_t> length) {
  if (datasets < 1 || datasets > kMaxMixedDatasets) {
    fail<ConfigError>("a Mix has from 1 to {} datasets, not {}", kMaxMixedDatasets, datasets);
  }
  if (std::ssize(weights) != datasets) {
    fail<ConfigError>("the Mix has {} weight(s) for {} datasets; give one for each dataset",
                      weights.size(), datasets);
  }
  if (!are_weights(weights)) {
    throw ConfigError("the Mix's weights must be finite, not negative, and not all 0");
  }
  if (length && (*length < 1 || *length > kMaxMixLength)) {
    fail<ConfigError>("the Mix's length is {}, but must be from 1 to {}", *length, kMaxMixLength);
  }
}

proto::Mixture apportion(std::span<const std::int64_t> sizes, std::span<const double> weights,
                         std::optional<std::int64_t> length) {
  if (const auto empty = std::ranges::find(sizes, 0); empty != sizes.end()) {
    fail<ConfigError>("dataset {} of the Mix is empty", empty - sizes.begin());
  }
  const std::int64_t whole = length.value_or(std::reduce(sizes.begin(), sizes.end()));
  check_mix(std::ssize(sizes), weights, whole);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  proto::Mixture mixture;
  mixture.mutable_sizes()->Assign(sizes.begin(), sizes.end());
  std::int64_t left = whole;
  // Negated, so that the largest come first.
  std::vector<std::pair<double, int>> remainders;
  for (const double weight : weights) {
    const double share = weight / total * static_cast<double>(whole);
    if (weight > 0) remainders.emplace_back(std::floor(share) - share, mixture.counts_size());
    mixture.add_counts(static_cast<std::int64_t>(share));
    left -= static_cast<std::int64_t>(share);
  }
  std::ranges::sort(remainders);
  for (std::int64_t i = 0; i < left; ++i) {
    ++*mixture.mutable_counts()->Mutable(remainders[i % remainders.size()].second);
  }
  return mixture;
}

std::int64_t epoch_size(const proto::Mixture& mixture, std::int64_t dataset_size) {
  const auto& counts = mixture.counts();
  return counts.empty() ? dataset_size : std::reduce(counts.begin(), counts.end());
}

void check_mixture(const proto::Mixture& mixture, std::int64_t dataset_size) {
  bool fits =
      mixture.sizes_size() == mixture.counts_size() && mixture.sizes_size() <= kMaxMixedDatasets;
  std::int64_t left = mixture.sizes().empty() ? 0 : dataset_size;
  for (int i = 0; fits && i < mixture.sizes_size(); ++i) {
    fits = mixture.sizes(i) > 0 && mixture.sizes(i) <= left && mixture.counts(i) >= 0 &&
           mixture.counts(i) <= kMaxMixLength;
    if (fits) left -= mixture.sizes(i);
  }
  if (!fits || left != 0 || epoch_size(mixture, dataset_size) < 1) {
    fail<ConfigError>("the order's mixture does not fit the dataset's {} samples", dataset_size);
  }
}

std::shared_ptr<const EpochOrder> with_mixture(std::shared_ptr<const EpochOrder> positions,
                                               const proto::Order& order, std::int64_t epoch) {
  if (order.mixture().counts().empty()) return positions;
  return std::make_shared<Mixed>(std::move(positions), order, epoch);
}

std::int64_t indexed_sample(const proto::Mixture& mixture, std::int64_t index) {
  if (mixture.counts().empty()) return index;
  const std::int64_t size = epoch_size(mixture, 0);
  if (index < 0 || index >= size)
    fail<ConfigError>("there is no index {} in a Mix of length {}", index, size);
  proto::Order order;
  order.set_kind(proto::Order::MIXED);
  *order.mutable_mixture() = mixture;
  return with_mixture(computed_order(order, 0, size), order, 0)->sample_at(index);
}

}  // namespace stoker
