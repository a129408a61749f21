#include "server/ops/level_tables.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/ops/level_tables.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::ops::HWY_NAMESPACE {
namespace {

#include "server/image/vector_ops-inl.h"

}  // namespace

/// A shuffle looks up 16 entries, and gives 0 for a negative index. So within each half of the
/// table, a level is looked up in its own part and in all before it, and those hold differences.
void look_up_plane(const LevelTable& table, std::uint8_t* levels, std::ptrdiff_t count) {
  Levels parts[16];
  for (std::ptrdiff_t part = 0; part < 16; ++part) {
    parts[part] = hn::LoadDup128(kLevels, &table[16 * part]);
    if (part % 8 > 0) parts[part] ^= hn::LoadDup128(kLevels, &table[16 * part - 16]);
  }
  for (std::ptrdiff_t i = 0; i < count; i += kVectorBytes) {
    const Levels before = hn::Load(kLevels, levels + i);
    Levels index = before & hn::Set(kLevels, 127);
    Levels dark = hn::Zero(kLevels);
    Levels bright = dark;
    STOKER_UNROLL
    for (int part = 0; part < 8; ++part, index -= hn::Set(kLevels, 16)) {
      const Levels within = index & hn::Set(kLevels, 0x8f);
      dark ^= hn::TableLookupBytesOr0(parts[part], within);
      bright ^= hn::TableLookupBytesOr0(parts[8 + part], within);
    }
    hn::Store(hn::IfThenElse(hn::TestBit(before, hn::Set(kLevels, 128)), bright, dark), kLevels,
              levels + i);
  }
}

}  // namespace stoker::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::ops {

HWY_EXPORT(look_up_plane);

void look_up(const LevelTables& tables, const PackedImage& image) {
  for (int channel = 0; channel < std::min(image.shape.channels, 3); ++channel) {
    HWY_DYNAMIC_DISPATCH(look_up_plane)(tables[channel], image.plane(channel),
                                        image.shape.pixels());
  }
}

}  // namespace stoker::ops
#endif
