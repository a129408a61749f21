#include "common/order.h"

#include <algorithm>
#include <limits>
#include <map>
#include <mutex>
#include <numeric>
#include <random>

#include "common/fail.h"
#include "common/keyed_permutation.h"
#include "common/per_process.h"
#include "common/random.h"
#include "common/span_of.h"
#include "proto/protocol.pb.h"

namespace stoker {
namespace {

using OrderPointer = std::shared_ptr<const EpochOrder>;

/// Keeps the shuffle's random numbers apart from those of augmentation with the same seed.
constexpr std::uint64_t kOrderSalt = std::numeric_limits<std::uint64_t>::max();

class Sequential final : public EpochOrder {
 public:
  explicit Sequential(std::int64_t size) : size_(size) {}
  std::int64_t sample_at(std::int64_t position) const override { return position % size_; }

 private:
  std::int64_t size_;
};

class Table final : public EpochOrder {
 public:
  explicit Table(std::vector<std::uint32_t> samples) : samples_(std::move(samples)) {}
  std::int64_t sample_at(std::int64_t position) const override {
    return samples_[position % samples_.size()];
  }

 private:
  std::vector<std::uint32_t> samples_;
};

class Listed final : public EpochOrder {
 public:
  explicit Listed(std::shared_ptr<const proto::Sampled> sampled) : sampled_(std::move(sampled)) {}
  std::int64_t sample_at(std::int64_t position) const override {
    return sampled_->samples(
        static_cast<int>((position - sampled_->first_position()) % sampled_->samples_size()));
  }

 private:
  std::shared_ptr<const proto::Sampled> sampled_;
};

class Weighted final : public EpochOrder {
 public:
  Weighted(const proto::Order& order, std::int64_t epoch)
      : seed_(order.seed()), epoch_(epoch), sums_(order.weights_size()) {
    std::partial_sum(order.weights().begin(), order.weights().end(), sums_.begin());
  }
  std::int64_t sample_at(std::int64_t position) const override {
    // From above 0 up to the total, so that a sample without weight is never drawn.
    const double share = 1 - Random(seed_, kOrderSalt, epoch_, position).uniform();
    return std::ranges::lower_bound(sums_, share * sums_.back()) - sums_.begin();
  }

 private:
  std::uint64_t seed_;
  std::int64_t epoch_;
  std::vector<double> sums_;
};

/// A node's shard is the samples whose number, modulo the world size, is one of its trainers'
/// ranks. So it grows with their number, and a listing sorted by class is spread evenly. Only those
/// trainers' positions may be asked for.
class NodeShuffle final : public EpochOrder {
 public:
  NodeShuffle(const proto::Order& order, std::int64_t epoch, std::int64_t size)
      : ranks_(order.node_ranks().begin(), order.node_ranks().end()),
        world_size_(order.world_size()),
        size_(size),
        shard_(Random(order.seed(), kOrderSalt, epoch, ranks_.front() + 1), own_before(size)) {}

  std::int64_t sample_at(std::int64_t position) const override {
    if (ranks_.front() >= size_) return position % size_;
    const std::int64_t within = shard_.sample_at(own_before(position));
    return within / std::ssize(ranks_) * world_size_ + ranks_[within % ranks_.size()];
  }
  std::int64_t stride() const override { return world_size_; }

 private:
  std::int64_t own_before(std::int64_t number) const {
    return number / world_size_ * std::ssize(ranks_) +
           (std::ranges::lower_bound(ranks_, number % world_size_) - ranks_.begin());
  }

  std::vector<std::int64_t> ranks_;
  std::int64_t world_size_;
  std::int64_t size_;
  KeyedPermutation shard_;
};

/// What torch.randperm does on the CPU.
OrderPointer shuffled_table(std::uint64_t wide_seed, std::int64_t size) {
  if (size > std::numeric_limits<std::uint32_t>::max()) {
    fail<ConfigError>("a DistributedSampler cannot shuffle {} samples; use distributed=True", size);
  }
  const auto seed = static_cast<std::uint32_t>(wide_seed);
  struct Shared {
    std::mutex mutex;
    std::map<std::pair<std::uint32_t, std::int64_t>, std::weak_ptr<const EpochOrder>> tables;
  };
  auto& [mutex, tables] = per_process<Shared>();
  const std::lock_guard lock(mutex);
  std::erase_if(tables, [](const auto& entry) { return entry.second.expired(); });
  auto& shared = tables[{seed, size}];
  if (auto table = shared.lock()) return table;

  std::vector<std::uint32_t> samples(size);
  std::iota(samples.begin(), samples.end(), 0);
  std::mt19937 generator(seed);
  for (std::int64_t i = 0; i + 1 < size; ++i) {
    std::swap(samples[i], samples[i + generator() % (size - i)]);
  }
  auto table = std::make_shared<Table>(std::move(samples));
  shared = table;
  return table;
}

}  // namespace

OrderPointer computed_order(const proto::Order& order, std::int64_t epoch, std::int64_t size) {
  const auto& ranks = order.node_ranks();
  switch (order.kind()) {
    case proto::Order::SEQUENTIAL:
    case proto::Order::MIXED:
      return std::make_shared<Sequential>(size);
    case proto::Order::TORCH_SHUFFLED:
      return shuffled_table(order.seed() + epoch, size);
    case proto::Order::SHUFFLED: {
      Random keys(order.seed(), kOrderSalt, epoch, 0);
      if (size > kLargestShuffleTable) return std::make_shared<KeyedPermutation>(keys, size);
      return shuffled_table(keys.bits(), size);
    }
    case proto::Order::NODE_SHUFFLED:
      if (ranks.empty() || ranks[0] < 0 || *ranks.rbegin() >= order.world_size() ||
          std::ranges::adjacent_find(ranks, std::greater_equal()) != ranks.end()) {
        fail<ConfigError>("the ranks of a node must ascend within the world of {}",
                          order.world_size());
      }
      return std::make_shared<NodeShuffle>(order, epoch, size);
    case proto::Order::WEIGHTED:
      check_weights(order, size);
      return std::make_shared<Weighted>(order, epoch);
    default:
      fail<ConfigError>("order {} is unknown to this daemon", static_cast<int>(order.kind()));
  }
}

OrderPointer listed_order(std::shared_ptr<const proto::Sampled> sampled) {
  return std::make_shared<Listed>(std::move(sampled));
}

void check_weights(const proto::Order& order, std::int64_t size) {
  const auto& weights = order.weights();
  if (weights.size() != size) {
    fail<ConfigError>(
        "there are {} weights for {} samples; give one for each sample, not for each class",
        weights.size(), size);
  }
  if (!are_weights(span_of(weights))) {
    throw ConfigError("weights must be finite, not negative, and not all 0");
  }
}

}  // namespace stoker
