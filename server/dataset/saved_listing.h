#pragma once

// Listings are kept in the user's cache folder, one file for each dataset. They only save time:
// what goes wrong with one is logged, and each class or shard in it is checked before it is used.

#include <string>

#include "server/dataset/folder_scan.h"

namespace stoker::dataset {

/// Empty if there is none that is whole and of this version.
Tree load_listing(const std::string& root);
/// Replaces the file in one step, so that concurrent jobs see the old one or the new one.
void save_listing(const std::string& root, const Tree& tree);

/// The same for tar files, under any key that names the set.
std::vector<proto::ShardScan> load_shard_scans(const std::string& key);
void save_shard_scans(const std::string& key, const std::vector<proto::ShardScan>& scans);

}  // namespace stoker::dataset
