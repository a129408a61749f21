#pragma once
// A location is an absolute path or a URL. In an s3:// URL, all that follows the bucket is the key,
// letter for letter. An http:// or https:// URL is percent-encoded as usual.

#include <string>
#include <string_view>

namespace stoker {

inline bool is_s3_url(std::string_view location) { return location.starts_with("s3://"); }
inline bool is_http_url(std::string_view location) {
  return location.starts_with("http://") || location.starts_with("https://");
}
inline bool is_url(std::string_view location) {
  return is_s3_url(location) || is_http_url(location);
}
inline bool is_location(std::string_view text) { return text.starts_with('/') || is_url(text); }

/// `path` is a location, or a file's name below the root as it would be on a disk.
std::string location_below(const std::string& root, std::string_view path);
/// The folder that holds it.
std::string parent_of(const std::string& location);
/// Up to the end of the host and port, or of the bucket.
std::string_view origin_of(std::string_view url);
/// Without the query of an http:// or https:// URL.
std::string_view without_query(std::string_view location);

/// Locations go into messages, files and requests to other daemons. So this throws ConfigError for
/// a URL with a password or a signature in it, as it does for one without a host.
void check_url(std::string_view url);

/// All but letters, digits, "-._~" and those that are `kept`.
std::string percent_encoded(std::string_view text, std::string_view kept = "");

}  // namespace stoker
