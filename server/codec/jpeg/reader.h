#pragma once

#include "server/codec/jpeg/packed.h"
#include "server/codec/jpeg/planes.h"
#include "server/codec/jpeg/scan_decoder.h"

namespace stoker::codec::jpeg {

/// Decodes only the blocks that a window needs, to exactly libjpeg-turbo's pixels. For a file, any
/// call may throw Unusual, and the file must then go to that library. It keeps its memory from
/// image to image.
class Reader final : public ImageReader {
 public:
  /// As ScanDecoder::open().
  void open(Bytes file, int channels, SeekIndex index = {});
  SeekIndex index() const { return scan_.index(); }
  /// Of the open file, before select(). Throws Unusual.
  void pack(Packer& packer);
  /// `packed` must outlast the reading.
  void open_packed(Bytes packed, int channels);

  Shape shape() const override { return {layout_->width, layout_->height, channels_}; }
  void select(const Box& window) override;
  ImageView next_rows(int count) override;

 private:
  void convert_row(int y, std::uint8_t* out, std::ptrdiff_t plane_bytes);

  ScanDecoder scan_;
  Unpacker unpacker_;
  /// Both belong to `scan_` or to `unpacker_`, whichever was opened last.
  TileSource* source_ = nullptr;
  const Layout* layout_ = nullptr;
  int channels_ = 0;
  Planes planes_;

  Box window_;
  /// The window's first column, within the planes.
  int left_ = 0;
  std::array<Buffer, 2> chroma_;
  Buffer pixels_;
};

}  // namespace stoker::codec::jpeg
