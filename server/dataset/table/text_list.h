#pragma once

#include "server/dataset/table/columns.h"
#include "server/dataset/table/text_window.h"

namespace stoker::dataset {

/// CSV, TSV or lines with spaces. The first rows tell the separator and the header, with the help
/// of the columns that `spec` names. It refers to the text. Throws ConfigError.
std::unique_ptr<Table> read_text_list(TextWindow& text, const ListSpec& spec);

}  // namespace stoker::dataset
