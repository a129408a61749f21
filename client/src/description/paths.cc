#include "client/src/description/paths.h"

#include <glob.h>

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <cstdio>

#include "common/environment.h"
#include "common/fail.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxFiles = 1 << 20;

std::vector<std::string> alternatives_in(const std::string& braced) {
  std::vector<std::string> alternatives;
  unsigned first = 0;
  unsigned last = 0;
  int width = 0;
  int length = 0;
  if (std::sscanf(braced.c_str(), "%9u%n..%9u%n", &first, &width, &last, &length) != 2 ||
      length != std::ssize(braced)) {
    return boost::split(alternatives, braced, boost::is_any_of(","));
  }
  if (last < first || last - first >= kMaxFiles) {
    fail<ConfigError>("the range {{{}}} must ascend, over at most {} files", braced, kMaxFiles);
  }
  for (; first <= last; ++first) alternatives.push_back(fmt::format("{:0{}}", first, width));
  return alternatives;
}

void expand(const std::string& pattern, std::vector<std::string>& files) {
  if (files.size() > kMaxFiles) fail<ConfigError>("there are over {} files", kMaxFiles);
  std::error_code ignored;
  const bool is_literal = fs::exists(pattern, ignored);
  const std::size_t close = pattern.find('}');
  const std::size_t open = pattern.rfind('{', close);
  if (!is_literal && close != std::string::npos && open != std::string::npos) {
    for (const std::string& alternative :
         alternatives_in(pattern.substr(open + 1, close - open - 1))) {
      expand(pattern.substr(0, open) + alternative + pattern.substr(close + 1), files);
    }
    return;
  }
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  if (is_literal || glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) != 0) {
    files.push_back(existing(pattern));
    return;
  }
  // By bytes, since glob() would sort by the locale, which may differ between ranks.
  std::vector<std::string> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::ranges::sort(matches);
  for (const std::string& match : matches) files.push_back(fs::absolute(match));
}

}  // namespace

std::string existing(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(fs::status(path, error)) || path.native().find('\0') != std::string::npos) {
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
  for (const fs::path& pattern : patterns) expand(pattern, files);
  return files;
}

}  // namespace stoker
