#pragma once

#include "server/image/image.h"
#include "server/system/sample_stats.h"

namespace stoker::program {

/// Books reading to decoding, since that and resizing take turns, strip by strip.
class TimedReader final : public ImageReader {
 public:
  explicit TimedReader(ImageReader& reader) : reader_(reader) {}

  Shape shape() const override { return reader_.shape(); }
  void select(const Box& window) override {
    const system::StageTimer timer(system::Stage::kDecode);
    reader_.select(window);
  }
  ImageView next_rows(int count) override {
    const system::StageTimer timer(system::Stage::kDecode);
    return reader_.next_rows(count);
  }

 private:
  ImageReader& reader_;
};

}  // namespace stoker::program
