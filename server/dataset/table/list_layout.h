#pragma once

#include "server/dataset/table/columns.h"
#include "server/dataset/table/row_splitter.h"

namespace stoker::dataset {

struct ListLayout {
  Dialect dialect;
  /// A BOM, and Excel's line that names the separator.
  std::size_t skipped_bytes = 0;
  /// Titles and the header, without blank rows.
  std::size_t leading_rows = 0;
  /// As it is written. Empty if there is none.
  std::vector<std::string> header = {};
  /// One for each column. A header may lack the first.
  std::vector<std::string> titles = {};
  /// Why the rows may be split wrongly. Empty if nothing suggests that.
  std::string doubt = {};
};

/// From the beginning of a text list, as docs/datasets.md describes. Throws ConfigError.
ListLayout find_layout(std::string_view text, const ListSpec& spec);

}  // namespace stoker::dataset
