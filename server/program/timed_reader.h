#pragma once

#include "server/image/image.h"
#include "server/system/sample_stats.h"

namespace stoker::program {

/// Counts the time spent reading as decoding, which alternates with resizing strip by strip.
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
