#pragma once

#include <span>
#include <vector>

#include "common/finishing.h"
#include "common/ring_layout.h"
#include "server/ops/level_formula.h"
#include "server/stream/client_program.h"

namespace stoker::stream {

/// Writes the outputs of one batch's programs where their client's Collation says. Any thread may
/// use it.
class Collator {
 public:
  /// With `is_for_gpu`, an array whose rows share a table is left for the client to look up. Throws
  /// ConfigError unless each output has a place that it fits.
  Collator(proto::Collation collation, std::span<const ClientProgram> programs, bool is_for_gpu);

  const std::vector<ArrayLayout>& layout() const { return layout_; }
  void write(const Rendered& outputs, int program, std::uint8_t* batch) const;

 private:
  void check(const proto::Collation::Placement& placement, const Shape& output) const;
  void leave_tables_to_client();

  proto::Collation collation_;
  /// For each table: the formulas that give its floats, or none.
  std::vector<std::vector<ops::LevelFormula>> formulas_;
  std::vector<ArrayLayout> layout_;
  /// For each program.
  std::vector<int> first_placements_;
  /// For each array: the placement that also writes the table in front of it, or -1.
  std::vector<int> table_writers_;
};

}  // namespace stoker::stream
