#pragma once

#include "server/codec/jpeg/planes.h"

namespace stoker::codec::jpeg {

/// Decodes only the blocks that a window needs, to exactly libjpeg-turbo's pixels. Any call may
/// throw Unusual, and the file must then go to that library. It keeps its memory from file to file.
class Reader final : public ImageReader {
 public:
  /// Without an index, this checks the whole file and makes one. A wrong index gives wrong pixels,
  /// but does no other harm. File and index must outlast the reading.
  void open(Bytes file, int channels, SeekIndex index = {});
  SeekIndex index() const { return index_; }

  Shape shape() const override { return {frame_.width, frame_.height, channels_}; }
  void select(const Box& window) override;
  ImageView next_rows(int count) override;

 private:
  void convert_row(int y, std::uint8_t* out);

  Frame frame_;
  int channels_ = 0;
  Bitstream stream_;
  Automaton automaton_;
  Indexer indexer_;
  SeekIndex index_;
  Planes planes_;

  Box window_;
  /// Of the window, within the planes.
  int left_ = 0;
  std::array<Buffer, 2> chroma_;
  Buffer pixels_;
};

}  // namespace stoker::codec::jpeg
