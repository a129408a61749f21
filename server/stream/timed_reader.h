#pragma once

#include "server/codec/image.h"
#include "server/system/effort.h"

namespace stoker {

/// Books reading to decoding, since that and resizing take turns, strip by strip.
class TimedReader final : public ImageReader {
 public:
  explicit TimedReader(ImageReader& reader) : reader_(reader) {}

  Shape shape() const override { return reader_.shape(); }
  void select(const Box& window) override {
    const StageTimer timer(Stage::kDecode);
    reader_.select(window);
  }
  ImageView next_rows(int count) override {
    const StageTimer timer(Stage::kDecode);
    return reader_.next_rows(count);
  }

 private:
  ImageReader& reader_;
};

}  // namespace stoker
