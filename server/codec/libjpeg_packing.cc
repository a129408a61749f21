#include "server/codec/formats.h"
#include "server/codec/jpeg/packed.h"
#include "server/codec/libjpeg.h"
#include "server/system/memory_claim.h"

namespace stoker::codec {
namespace {

using jpeg::require;
using jpeg::Tile;

/// Without its quantizers, which may come only with a later scan.
jpeg::Layout layout_of(const jpeg_decompress_struct& info) {
  const std::span components(info.comp_info, info.num_components);
  const bool is_gray = info.jpeg_color_space == JCS_GRAYSCALE;
  require(info.data_precision == 8 && (is_gray || info.jpeg_color_space == JCS_YCbCr));
  const Shape shape = checked_shape(info.image_width, info.image_height);
  const jpeg::Layout layout{shape.width, shape.height, is_gray ? 1 : components[0].h_samp_factor,
                            is_gray ? 1 : components[0].v_samp_factor, info.num_components};
  require(layout.width >= jpeg::kMinWidth && layout.across <= 2 && layout.down <= layout.across);
  for (const jpeg_component_info& chroma : components.subspan(1)) {
    require(chroma.h_samp_factor == 1 && chroma.v_samp_factor == 1);
  }
  return layout;
}

/// Otherwise libjpeg makes up what the scans have left out.
bool is_fully_refined(const jpeg_decompress_struct& info, int component) {
  return info.coef_bits == nullptr ||
         std::ranges::all_of(info.coef_bits[component], [](int bit) { return bit == 0; });
}

void pack_row(Decompressor& file, jvirt_barray_ptr* arrays, const jpeg::Layout& layout, int row,
              jpeg::Packer& packer) {
  std::array<JBLOCKARRAY, 3> lines{};
  file.call([&] {
    for (int i = 0; i < layout.component_count; ++i) {
      const int down = i == 0 ? layout.down : 1;
      lines[i] = file.info.mem->access_virt_barray(reinterpret_cast<j_common_ptr>(&file.info),
                                                   arrays[i], row * down, down, FALSE);
    }
  });
  for (int column = 0; column < layout.mcu_columns(); column += Tile::kMcus) {
    Tile tile{};
    for (int mcu = 0; mcu < std::min(Tile::kMcus, layout.mcu_columns() - column); ++mcu) {
      for (int block = 0; block < layout.blocks(); ++block) {
        const int component = layout.component_of(block);
        const JCOEF* from = component > 0
                                ? lines[component][0][column + mcu]
                                : lines[0][block / layout.across]
                                       [(column + mcu) * layout.across + block % layout.across];
        for (std::ptrdiff_t y = 0; y < 8; ++y) {
          std::copy_n(from + 8 * y, 8, &tile.dc(block, mcu) + y * Tile::kRow);
        }
      }
    }
    packer.take(tile, row, column);
  }
}

}  // namespace

void pack_with_libjpeg(Bytes bytes, jpeg::Packer& packer) {
  Decompressor file(bytes);
  file.call([&] { jpeg_read_header(&file.info, TRUE); });
  jpeg::Layout layout = layout_of(file.info);
  jvirt_barray_ptr* arrays = nullptr;
  {
    const system::MemoryClaim claim(file.coefficient_bytes(), system::MemoryClaim::kForSample);
    file.call([&] { arrays = jpeg_read_coefficients(&file.info); });
  }
  // The library's two ways through a flawed file need not agree.
  require(!file.has_warned());
  for (int i = 0; i < layout.component_count; ++i) {
    const JQUANT_TBL* table = file.info.comp_info[i].quant_table;
    require(table != nullptr && is_fully_refined(file.info, i));
    std::ranges::copy(table->quantval, layout.quantizers[i].begin());
  }
  packer.begin(layout);
  for (int row = 0; row < layout.mcu_rows(); ++row) pack_row(file, arrays, layout, row, packer);
}

}  // namespace stoker::codec
