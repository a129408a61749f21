#pragma once
// The XML that S3 answers with.

#include <optional>
#include <string>
#include <vector>

namespace stoker::remote {

/// One answer to ListObjectsV2.
struct ListingPage {
  std::vector<std::string> keys;
  /// Each ends in a slash.
  std::vector<std::string> prefixes;
  /// Empty on the last page.
  std::string next_token;
};

/// None if it is not a whole page.
std::optional<ListingPage> read_listing_page(const std::string& xml);

/// An element of an error, such as "Code". Empty if there is none, or if it is not a plain word.
std::string error_word(const std::string& xml, const std::string& element);

}  // namespace stoker::remote
