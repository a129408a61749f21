#include "server/dataset/large_files.h"

#include <fnmatch.h>

#include <algorithm>
#include <atomic>

#include "common/location.h"
#include "common/samples.h"
#include "server/dataset/opening.h"
#include "server/dataset/parallel_for.h"

namespace stoker::dataset {
namespace {

/// Unlike its status, this does not take a refusal for an absence.
bool exists(const std::string& url) try {
  return storage::storage_for(url).open(url) != nullptr;
} catch (const storage::MissingObject&) {
  return false;
}

/// As a shell does it, a folder at a time. `end` is where the part that has no wildcards ends.
void add_matches(const std::string& pattern, std::size_t end, std::vector<std::string>& matches) {
  const std::size_t wildcard = pattern.find_first_of("*?[", end);
  if (wildcard == std::string::npos) {
    if (exists(pattern)) matches.push_back(pattern);
    return;
  }
  const std::string folder = pattern.substr(0, pattern.rfind('/', wildcard));
  const std::size_t after = std::min(pattern.find('/', wildcard), pattern.size());
  const std::string part = pattern.substr(folder.size() + 1, after - folder.size() - 1);
  const bool is_last = after == pattern.size();
  storage::Folder listed;
  try {
    listed = storage::list(folder);
  } catch (const SampleError&) {
    // Behind an earlier wildcard, a folder need not have what the others have.
    if (end == origin_of(pattern).size()) throw;
  }
  for (const auto& [name, kind] : listed.entries) {
    if ((kind == storage::Kind::kFile) != is_last ||
        (name != part && fnmatch(part.c_str(), name.c_str(), FNM_PERIOD) != 0)) {
      continue;
    }
    const std::string match = fmt::format("{}/{}", folder, name);
    is_last ? matches.push_back(match)
            : add_matches(match + pattern.substr(after), match.size(), matches);
  }
}

std::vector<std::string> expanded(const std::vector<std::string>& patterns) {
  std::vector<std::string> files;
  for (const std::string& pattern : patterns) {
    const std::size_t start = is_s3_url(pattern) ? origin_of(pattern).size() : pattern.size();
    if (pattern.find_first_of("*?[", start) == std::string::npos) {
      files.push_back(pattern);
      continue;
    }
    std::vector<std::string> matches;
    opening(pattern, [&] {
      const bool is_literal = storage::status_of(pattern).kind == storage::Kind::kFile;
      is_literal ? matches.push_back(pattern) : add_matches(pattern, start, matches);
    });
    if (matches.empty()) fail<ConfigError>("no object matches {}", pattern);
    std::ranges::sort(matches);
    files.insert(files.end(), matches.begin(), matches.end());
    if (files.size() > kMaxMatchedFiles)
      fail<ConfigError>("there are over {} files", kMaxMatchedFiles);
  }
  return files;
}

}  // namespace

LargeFiles::LargeFiles(std::vector<std::string> patterns)
    : patterns_(std::move(patterns)), is_remote_(std::ranges::any_of(patterns_, is_url)) {
  const std::vector<std::string> paths = expanded(patterns_);
  files_.resize(paths.size());
  parallel_for(size(), threads(), [&](std::size_t i) {
    opening(paths[i], [&] {
      files_[i] = std::make_shared<storage::LargeFile>(paths[i]);
      files_[i]->require_ranges();
    });
  });
}

std::size_t LargeFiles::threads() const { return is_remote_ ? kRemoteThreads : kFileSystemThreads; }

bool LargeFiles::is_current() const {
  const auto path_of = [](const auto& file) { return file->path(); };
  std::atomic<bool> is_same = std::ranges::equal(expanded(patterns_), files_, {}, {}, path_of);
  parallel_for(size(), threads(), [&](std::size_t i) {
    if (is_same && !files_[i]->is_current()) is_same = false;
  });
  return is_same;
}

}  // namespace stoker::dataset
