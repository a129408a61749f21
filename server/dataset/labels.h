#pragma once

// Labels as lists and shards spell them, and as a Listing holds them.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/dataset/dataset.h"

namespace stoker::proto {
class Listing;
}

namespace stoker::dataset {

/// Stands between the columns of a label.
inline constexpr char kCellSeparator = '\x1f';

/// None unless it is finite.
std::optional<double> number_in(std::string_view text);

/// Whole numbers become labels, other numbers and several columns values, and names the numbers
/// of their classes, which are sorted unless the listing has them already. Throws ConfigError that
/// begins with `where` of the sample.
void parse_labels(std::span<const char* const> texts,
                  const std::function<std::string(std::int64_t)>& where, proto::Listing& listing);
/// Adds a warning if two classes differ only in the case of ASCII letters or in full stops at the
/// end.
void warn_of_lookalikes(const proto::Listing& listing, std::vector<std::string>& warnings);

/// No field, or "label". Throws ConfigError unless each of so many samples has its share.
std::vector<Field> label_fields(const proto::Listing& listing, std::int64_t samples);
Record label_record(const proto::Listing& listing, std::int64_t samples, std::int64_t sample);
/// Of all but the root.
std::uint64_t fingerprint_of(const proto::Listing& listing, std::uint64_t seed = 0);

}  // namespace stoker::dataset
