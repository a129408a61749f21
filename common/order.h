#pragma once

#include <cstdint>
#include <memory>

namespace stoker {

namespace proto {
class Order;
class Sampled;
}  // namespace proto

/// The index source: which sample stands at each position of one epoch. Immutable.
class EpochOrder {
 public:
  virtual ~EpochOrder() = default;

  /// Positions past the epoch's end wrap around, which is how padding repeats samples.
  virtual std::int64_t sample_at(std::int64_t position) const = 0;
  /// The distance to the next position whose sample this node may read.
  virtual std::int64_t stride() const { return 1; }
};

/// Above this size, Stoker's own shuffle is computed per index instead of held as a table.
inline constexpr std::int64_t kLargestShuffleTable = std::int64_t{1} << 22;

/// May take time in proportion to the size. Those who ask for the same order share one table.
/// For a Mix, it gives positions, which with_mixture() turns into samples.
std::shared_ptr<const EpochOrder> computed_order(const proto::Order& order, std::int64_t epoch,
                                                 std::int64_t size);
/// Of a chunk that is not empty, within which positions wrap around.
std::shared_ptr<const EpochOrder> listed_order(std::shared_ptr<const proto::Sampled> sampled);
/// Throws ConfigError unless a weighted order can draw from so many samples.
void check_weights(const proto::Order& order, std::int64_t size);

}  // namespace stoker
