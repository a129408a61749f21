#include "server/stream/collator.h"

#include <numeric>

#include "common/fail.h"
#include "server/ops/checks.h"
#include "server/ops/finish.h"
#include "server/ops/place.h"

namespace stoker::stream {
namespace {

constexpr double kMaxCollatedBytes = 0x1p36;

Shape shape_of(const proto::Collation::Array& array) {
  return {array.size().width(), array.size().height(), array.channels()};
}

ArrayLayout checked_layout(const proto::Collation::Array& array, std::size_t number) {
  ops::check_range("an array's rows", array.rows(), 1, kMaxBatchSize);
  ops::check_range("an array's channels", array.channels(), 1, 4);
  ops::check_range("an array's dtype", array.dtype(), 0, proto::FLOAT64);
  const Shape shape = ops::checked_resize({}, array.size().width(), array.size().height());
  return {.name = fmt::format("array{}", number),
          .dtype = static_cast<DType>(array.dtype()),
          .shape = {array.rows(), array.channels(), shape.height, shape.width},
          .channels_last = array.channels_last()};
}

/// One for each channel, or none.
std::vector<ops::LevelFormula> formulas_for(const std::string& table) {
  std::array<float, 256> values{};
  std::vector<ops::LevelFormula> formulas;
  for (std::size_t at = 0; at + sizeof values <= std::min(table.size(), 3 * sizeof values);
       at += sizeof values) {
    std::memcpy(values.data(), &table[at], sizeof values);
    const auto formula = ops::formula_for(values);
    if (!formula) return {};
    formulas.push_back(*formula);
  }
  return formulas;
}

const std::uint8_t* identity_table() {
  static const auto table = [] {
    std::array<std::uint8_t, std::size_t{4} * 256> levels{};
    std::iota(levels.begin(), levels.end(), 0);
    return levels;
  }();
  return table.data();
}

}  // namespace

Collator::Collator(proto::Collation collation, std::span<const ClientProgram> programs,
                   bool is_for_gpu)
    : collation_(std::move(collation)), table_writers_(collation_.arrays_size(), -1) {
  double total_bytes = 0;
  for (const proto::Collation::Array& array : collation_.arrays()) {
    layout_.push_back(checked_layout(array, layout_.size()));
    total_bytes += static_cast<double>(layout_.back().size_bytes());
  }
  ops::check_range("the size of a batch", total_bytes, 1, kMaxCollatedBytes);
  int next = 0;
  for (const ClientProgram& program : programs) {
    first_placements_.push_back(next);
    for (const program::Output& output : program.outputs()) {
      if (next == collation_.placements_size() || output.shape.width == 0 || output.may_be_erased) {
        throw ConfigError("each collated output needs a size and a placement, and no erasure");
      }
      const proto::Collation::Placement& placement = collation_.placements(next);
      check(placement, output.shape);
      table_writers_[placement.array()] = next++;
    }
  }
  if (next != collation_.placements_size()) throw ConfigError("a placement has no output");
  if (is_for_gpu) leave_tables_to_client();
  pack(layout_);
  std::ranges::transform(collation_.tables(), std::back_inserter(formulas_), formulas_for);
}

void Collator::check(const proto::Collation::Placement& placement, const Shape& output) const {
  ops::check_range("a placement's array", placement.array(), 0, collation_.arrays_size() - 1);
  const proto::Collation::Array& array = collation_.arrays(placement.array());
  const Shape frame = shape_of(array);
  ops::check_range("a placement's row", placement.row(), 0, array.rows() - 1);
  ops::check_range("a placement's top", placement.top(), 0, frame.height - output.height);
  ops::check_range("a placement's left", placement.left(), 0, frame.width - output.width);
  if (output.channels != frame.channels) {
    fail<ConfigError>("an output has {} channel(s), and its array {}", output.channels,
                      frame.channels);
  }
  if (!placement.has_table() && array.dtype() == proto::UINT8) return;
  ops::check_range("a placement's table", placement.has_table() ? placement.table() : -1, 0,
                   collation_.tables_size() - 1);
  if (collation_.tables(placement.table()).size() !=
      256 * element_bytes(static_cast<DType>(array.dtype())) * frame.channels) {
    throw ConfigError("a table needs 256 elements of its array's dtype for each channel");
  }
}

void Collator::leave_tables_to_client() {
  std::vector<bool> has_several_tables(layout_.size());
  for (const proto::Collation::Placement& placement : collation_.placements()) {
    if (placement.table() != collation_.placements(table_writers_[placement.array()]).table()) {
      has_several_tables[placement.array()] = true;
    }
  }
  for (std::size_t i = 0; i < layout_.size(); ++i) {
    ArrayLayout& array = layout_[i];
    const std::size_t size_bytes = element_bytes(array.dtype);
    const bool suits_kernel =
        (size_bytes == 2 || size_bytes == 4) && (array.shape[1] == 1 || array.shape[1] == 3);
    if (suits_kernel && table_writers_[i] >= 0 && !has_several_tables[i]) {
      array.table_dtype = std::exchange(array.dtype, DType::kUint8);
    }
  }
}

void Collator::write(const Rendered& outputs, int program, std::uint8_t* batch) const {
  const system::StageTimer timer(system::Stage::kFinish);
  thread_local Buffer scratch;
  int number = first_placements_[program];
  for (const program::Picture& picture : outputs.pictures) {
    const proto::Collation::Placement& placement = collation_.placements(number);
    const ArrayLayout& array = layout_[placement.array()];
    const std::string* table =
        placement.has_table() ? &collation_.tables(placement.table()) : nullptr;
    if (array.table_dtype && table != nullptr && table_writers_[placement.array()] == number) {
      std::ranges::copy(*table, batch + array.offset_bytes - array.params_bytes());
    }
    if (array.table_dtype) table = nullptr;
    const ops::Frame frame{shape_of(collation_.arrays(placement.array())),
                           array.channels_last && !array.table_dtype, element_bytes(array.dtype),
                           placement.left(), placement.top()};
    std::uint8_t* out = array.row(batch, placement.row());
    const bool fills_frame = picture.image.shape == frame.shape && frame.shape.channels < 4;
    if (fills_frame && table == nullptr) {
      ops::finish_image(picture.image, {.channels_last = frame.channels_last}, scratch, out);
    } else if (fills_frame && array.dtype == DType::kFloat32 &&
               !formulas_[placement.table()].empty()) {
      ops::finish_image(picture.image, formulas_[placement.table()], frame.channels_last, scratch,
                        out);
    } else {
      ops::place_image(picture.image, table != nullptr ? bytes_of(*table).data() : identity_table(),
                       frame, out);
    }
    ++number;
  }
}

}  // namespace stoker::stream
