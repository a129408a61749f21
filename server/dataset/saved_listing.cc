#include "server/dataset/saved_listing.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <filesystem>

#include "common/descriptor.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/versions.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kKeptListings = 64;
constexpr std::chrono::hours kDraftLifetime{1};

fs::path file_for(const std::string& root) {
  return user_cache_folder() / "listings" /
         fmt::format("{:016x}.listing", XXH3_64bits(root.data(), root.size()));
}

std::uint64_t checksum_of(const Tree& tree) {
  std::uint64_t hash = fingerprint_of(tree);
  for (const auto& scan : tree) {
    for (const auto& folder : scan->folders()) {
      hash =
          XXH3_64bits_withSeed(folder.path().data(), folder.path().size(), hash ^ folder.stamp());
    }
  }
  return hash;
}

/// Messages that follow each other are read as one, so the tree is never copied whole.
bool write_listing(int fd, const std::string& root, const Tree& tree) {
  proto::SavedListing part;
  part.set_version(kListingVersion);
  part.set_root(root);
  part.set_checksum(checksum_of(tree));
  for (const auto& scan : tree) {
    *part.add_classes() = *scan;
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

}  // namespace

Tree load_listing(const std::string& root) {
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
  Tree tree = to_tree(std::move(*saved.mutable_classes()));
  if (!parsed || saved.root() != root || saved.checksum() != checksum_of(tree)) {
    spdlog::warn("the saved listing {} is damaged; listing anew", path.string());
    return {};
  }
  futimens(file.get(), nullptr);
  return tree;
}

void save_listing(const std::string& root, const Tree& tree) {
  const fs::path path = file_for(root);
  std::string draft = path.string() + ".XXXXXX";
  try {
    fs::create_directories(path.parent_path());
    const Descriptor file(checked(mkostemp(draft.data(), O_CLOEXEC), "create a file"));
    if (!write_listing(file.get(), root, tree)) fail<ServiceError>("{}", errno_text());
    fs::rename(draft, path);
    prune(path.parent_path());
  } catch (const std::exception& error) {
    unlink(draft.c_str());
    spdlog::warn("the listing of {} is not saved in {}: {}", root, path.parent_path().string(),
                 error.what());
  }
}

}  // namespace stoker
