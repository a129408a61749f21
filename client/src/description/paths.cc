#include "client/src/description/paths.h"

#include <glob.h>

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <cstdio>

#include "common/environment.h"
#include "common/fail.h"
#include "common/location.h"
#include "common/samples.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

/// Restores the "//" of a URL, which pathlib and its like reduce to "/".
std::string with_both_slashes(std::string text) {
  for (const std::string_view scheme : {"http:/", "https:/", "s3:/"}) {
    if (text.starts_with(scheme) && !is_url(text)) text.insert(scheme.size(), "/");
  }
  return text;
}

std::vector<std::string> alternatives_in(const std::string& braced) {
  std::vector<std::string> alternatives;
  unsigned first = 0;
  unsigned last = 0;
  int width = 0;
  int length = 0;
  // %u would take "-1" for the largest number, at which the loop below never ends.
  if (braced.find('-') != std::string::npos ||
      std::sscanf(braced.c_str(), "%9u%n..%9u%n", &first, &width, &last, &length) != 2 ||
      length != std::ssize(braced)) {
    return boost::split(alternatives, braced, boost::is_any_of(","));
  }
  if (last < first || last - first >= kMaxMatchedFiles) {
    fail<ConfigError>("the range {{{}}} must ascend, over at most {} files", braced,
                      kMaxMatchedFiles);
  }
  for (; first <= last; ++first) alternatives.push_back(fmt::format("{:0{}}", first, width));
  return alternatives;
}

void expand(const std::string& pattern, std::vector<std::string>& files) {
  if (files.size() > kMaxMatchedFiles)
    fail<ConfigError>("there are over {} files", kMaxMatchedFiles);
  std::error_code ignored;
  const std::size_t close = pattern.find('}');
  const std::size_t open = pattern.rfind('{', close);
  const bool is_literal = is_url(pattern)
                              ? std::min(pattern.find(',', open), pattern.find("..", open)) > close
                              : fs::exists(pattern, ignored);
  if (!is_literal && close != std::string::npos && open != std::string::npos) {
    for (const std::string& alternative :
         alternatives_in(pattern.substr(open + 1, close - open - 1))) {
      expand(pattern.substr(0, open) + alternative + pattern.substr(close + 1), files);
    }
    return;
  }
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  if (is_literal || is_url(pattern) || glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) != 0) {
    files.push_back(existing(pattern));
    return;
  }
  // By bytes, since glob() would sort by the locale, which may differ between ranks.
  std::vector<std::string> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::ranges::sort(matches);
  for (const std::string& match : matches) files.push_back(fs::absolute(match));
}

}  // namespace

bool names_url(const fs::path& path) { return is_url(with_both_slashes(path)); }

std::string existing(const fs::path& path) {
  if (std::string url = with_both_slashes(path); is_url(url)) {
    check_url(url);
    while (url.ends_with('/') && without_query(url) == url) url.pop_back();
    return url;
  }
  std::error_code error;
  if (!fs::exists(fs::status(path, error)) || path.native().find('\0') != std::string::npos) {
    if (path.native().find("://") != std::string::npos) {
      // The rest may have a secret.
      fail<ConfigError>(
          "{}: is not a kind of URL that is read; give a plain http://, https:// or s3:// one, "
          "and another object store's address in AWS_ENDPOINT_URL",
          path.native().substr(0, path.native().find(':')));
    }
    fail<ConfigError>("cannot open {} on {}: {}", path.c_str(), host_name(),
                      errno_text(error ? error.value() : ENOENT));
  }
  const fs::path absolute = fs::absolute(path);
  return absolute.has_filename() ? absolute : absolute.parent_path();
}

std::vector<std::string> all_existing(const std::vector<fs::path>& paths) {
  std::vector<std::string> files(paths.size());
  std::ranges::transform(paths, files.begin(), existing);
  return files;
}

std::vector<std::string> matching(const std::vector<fs::path>& patterns) {
  std::vector<std::string> files;
  for (const fs::path& pattern : patterns) expand(with_both_slashes(pattern), files);
  return files;
}

}  // namespace stoker
