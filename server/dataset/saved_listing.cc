#include "server/dataset/saved_listing.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "common/descriptor.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/versions.h"
#include "server/dataset/digest.h"

namespace stoker::dataset {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kKeptListings = 64;
constexpr std::chrono::hours kDraftLifetime{1};

fs::path file_for(const std::string& root) {
  return user_cache_folder() / "listings" / fmt::format("{:016x}.listing", digest_of(0, root));
}

std::uint64_t checksum_of(const Tree& tree) {
  std::uint64_t hash = fingerprint_of(tree);
  for (const auto& scan : tree) {
    for (const auto& folder : scan->folders())
      hash = digest_of(hash ^ folder.stamp(), folder.path());
  }
  return hash;
}

std::uint64_t checksum_of(const std::vector<proto::ShardScan>& scans) {
  std::uint64_t hash = 0;
  for (const auto& scan : scans) {
    hash =
        digest_of(hash ^ scan.stamp(), scan.names(), scan.extents(), scan.labels(), scan.ignored());
  }
  return hash;
}

void add_entry(const Tree::value_type& scan, proto::SavedListing& to) { *to.add_classes() = *scan; }
void add_entry(const proto::ShardScan& scan, proto::SavedListing& to) { *to.add_shards() = scan; }

/// Messages that follow each other are read as one, so the entries are never copied whole.
template <class Entries>
bool write_listing(int fd, const std::string& root, const Entries& entries) {
  proto::SavedListing part;
  part.set_version(kListingVersion);
  part.set_root(root);
  part.set_checksum(checksum_of(entries));
  for (const auto& entry : entries) {
    add_entry(entry, part);
    if (!part.SerializeToFileDescriptor(fd)) return false;
    part.Clear();
  }
  return true;
}

/// Removes the listings that were used longest ago, and the drafts of killed daemons.
void prune(const fs::path& folder) {
  std::vector<std::pair<fs::file_time_type, fs::path>> listings;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const auto used = entry.last_write_time(ignored);
    if (entry.path().extension() == ".listing") {
      listings.emplace_back(used, entry.path());
    } else if (used < fs::file_time_type::clock::now() - kDraftLifetime) {
      fs::remove(entry.path(), ignored);
    }
  }
  std::ranges::sort(listings, std::greater());
  for (std::size_t i = kKeptListings; i < listings.size(); ++i) {
    fs::remove(listings[i].second, ignored);
  }
}

template <class Entries>
Entries load(const std::string& root, Entries (*take_entries)(proto::SavedListing&)) {
  const fs::path path = file_for(root);
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return {};
  proto::SavedListing saved;
  const bool parsed = saved.ParseFromFileDescriptor(file.get());
  if (saved.version() > kListingVersion) {
    spdlog::warn(
        "the saved listing {} has version {}, and this daemon reads up to {}; listing anew",
        path.string(), saved.version(), kListingVersion);
    return {};
  }
  Entries entries = take_entries(saved);
  if (!parsed || saved.root() != root || saved.checksum() != checksum_of(entries)) {
    spdlog::warn("the saved listing {} is damaged; listing anew", path.string());
    return {};
  }
  futimens(file.get(), nullptr);
  return entries;
}

template <class Entries>
void save(const std::string& root, const Entries& entries) {
  const fs::path path = file_for(root);
  std::string draft = path.string() + ".XXXXXX";
  try {
    fs::create_directories(path.parent_path());
    const Descriptor file(checked(mkostemp(draft.data(), O_CLOEXEC), "create a file"));
    if (!write_listing(file.get(), root, entries)) fail<ServiceError>("{}", errno_text());
    fs::rename(draft, path);
    prune(path.parent_path());
  } catch (const std::exception& error) {
    unlink(draft.c_str());
    spdlog::warn("the listing of {} is not saved in {}: {}", root, path.parent_path().string(),
                 error.what());
  }
}

}  // namespace

Tree load_listing(const std::string& root) {
  return load<Tree>(root, [](proto::SavedListing& saved) {
    return to_tree(std::move(*saved.mutable_classes()));
  });
}

void save_listing(const std::string& root, const Tree& tree) { save(root, tree); }

std::vector<proto::ShardScan> load_shard_scans(const std::string& key) {
  return load<std::vector<proto::ShardScan>>(key, [](proto::SavedListing& saved) {
    auto& scans = *saved.mutable_shards();
    return std::vector(std::move_iterator(scans.begin()), std::move_iterator(scans.end()));
  });
}

void save_shard_scans(const std::string& key, const std::vector<proto::ShardScan>& scans) {
  save(key, scans);
}

}  // namespace stoker::dataset
