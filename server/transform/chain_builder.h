#pragma once

#include <cstdint>

#include "common/random.h"
#include "proto/program.pb.h"
#include "server/image/image.h"

namespace stoker::transform {

/// One image while its operations are being planned. It has a size, and no pixels.
class ChainBuilder {
 public:
  /// `part` is that of the dataset which the sample comes from.
  ChainBuilder(proto::Chain& chain, const Shape& shape, Random& random, int part)
      : chain_(chain), shape_(shape), random_(random), part_(part) {}

  /// After the operations so far. Throws ConfigError if one of them does not suit the image.
  Shape shape();
  Random& random() const { return random_; }
  double draw(const proto::Interval& interval) const {
    return random_.uniform(interval.min(), interval.max());
  }
  /// An aspect ratio, whose logarithm is uniform.
  double draw_ratio(double min, double max) const;
  int part() const { return part_; }
  proto::Chain& chain() const { return chain_; }

  /// For the caller to fill in at once.
  proto::Operation& add() { return *chain_.add_operations(); }

  void crop(const Box& box);
  void resize(std::int64_t width, std::int64_t height, proto::Interpolation interpolation);
  /// With the mode and fill of `style`.
  void pad(int left, int top, int right, int bottom, const proto::Padding& style);

  /// Anywhere within the image, which is at least that large.
  Box random_box(int width, int height);

 private:
  proto::Chain& chain_;
  /// The shape after the first `followed_` operations.
  Shape shape_;
  int followed_ = 0;
  Random& random_;
  int part_;
};

void to_proto(const Box& box, proto::Box& message);

/// Python's round(): ties go to the even neighbour.
int round_even(double value);

}  // namespace stoker::transform
