#pragma once

#include "server/dataset/table/columns.h"

namespace stoker::dataset {

/// A label whose columns no argument has named.
struct LabelGuess {
  const Columns& columns;
  std::span<const KeptRow> first_rows;
  /// Those that are taken for the label, and those that are left out.
  std::vector<std::size_t> taken;
  std::vector<std::size_t> ignored;
  /// With the labels as they came out.
  const proto::Listing& listing;
};

/// Why the guess may be wrong, and the argument to pass. Empty if nothing speaks against it.
std::string doubt_about_columns(const LabelGuess& guess);
std::string doubt_about_classes(const LabelGuess& guess);

}  // namespace stoker::dataset
