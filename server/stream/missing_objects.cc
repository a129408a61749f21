#include "server/stream/missing_objects.h"

#include "common/fail.h"
#include "common/location.h"

namespace stoker::stream {

void MissingObjects::note_present(int dataset, const std::string& url) {
  const std::lock_guard lock(mutex_);
  if (auto run = runs_.extract({dataset, std::string(origin_of(url))})) known_.merge(run.mapped());
}

void MissingObjects::note_missing(int dataset, const std::string& url) {
  constexpr std::size_t kMostInARow = 32;
  const std::size_t hash = std::hash<std::string>()(url);
  const std::lock_guard lock(mutex_);
  if (known_.contains(hash)) return;
  Hashes& run = runs_[{dataset, std::string(origin_of(url))}];
  if (run.size() < kMostInARow) run.insert(hash);
  if (run.contains(hash)) return;
  fail<ServiceError>(
      "cannot read {}: it is missing, as were the last {} files that were asked for there; check "
      "that the dataset has not been moved",
      url, kMostInARow);
}

}  // namespace stoker::stream
