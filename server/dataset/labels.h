#pragma once

// Labels as lists and shards spell them, and as a Listing holds them.

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "common/listing.h"
#include "server/dataset/dataset.h"

namespace stoker::dataset {

/// None unless it is finite.
std::optional<double> number_in(std::string_view text);
/// Also reads True and False, and the spellings of a missing value, which are NaN.
std::optional<double> value_in(std::string_view text);

/// Each sample's label as text, and how that is meant.
struct LabelTexts {
  /// Each is ended by a zero byte, and has kItemSeparator between its columns or its names.
  std::string entries;
  /// Numbers are what value_in() reads, and not only number_in().
  bool may_be_missing = false;
  /// JSON has this one word for a missing number.
  bool may_be_nan = false;
  bool is_multi_hot = false;
  /// For messages: a sample's place, and what to add of a label's column.
  std::function<std::string(std::int64_t)> where;
  std::function<std::string(std::size_t)> in_column = [](std::size_t) { return ""; };
};

/// Whole numbers become labels, other numbers and several columns values, and names the numbers of
/// their classes, which are sorted unless the listing has them already. Throws ConfigError.
void parse_labels(const LabelTexts& texts, proto::Listing& listing);
/// Adds a warning if a class has a character that does not show, or two differ only in the case or
/// width of ASCII letters, in how accents are encoded, or in spaces and full stops at their ends.
void warn_of_lookalikes(const proto::Listing& listing, std::vector<std::string>& warnings);

/// No field, or "label".
std::vector<Field> label_fields(const ListedSamples& samples);
Record label_record(const ListedSamples& samples, std::int64_t sample);
/// Of all but the roots.
std::uint64_t fingerprint_of(const proto::Listing& listing, std::uint64_t seed = 0);

}  // namespace stoker::dataset
