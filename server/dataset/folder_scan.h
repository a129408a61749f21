#pragma once

#include <memory>
#include <string>
#include <vector>

#include "proto/listing.pb.h"
#include "server/dataset/progress.h"

namespace stoker::dataset {

using Tree = std::vector<std::shared_ptr<const proto::ClassScan>>;
using ClassScans = google::protobuf::RepeatedPtrField<proto::ClassScan>;

/// In any case: one that the daemon reads, and one of those that torchvision's ImageFolder takes.
bool has_image_extension(std::string_view name);
bool has_folder_extension(std::string_view name);

/// Lists these class folders in torchvision's order, several at a time, leaving out hidden entries,
/// and without a system call per file where the file system reports entry types. Throws
/// ConfigError.
Tree scan_classes(const std::string& root, const std::vector<std::string>& names,
                  Progress& progress);

/// In the same order: the paths of all images below the folder, each ended by a zero byte. Throws
/// ConfigError.
std::string list_images_below(const std::string& folder, Progress& progress);

Tree to_tree(ClassScans&& classes);
/// Stays the same when the tree moves.
std::uint64_t fingerprint_of(const Tree& tree);

/// Puts together a folder of class folders as it is now, from what was listed before or elsewhere,
/// and lists the rest. Throws ConfigError.
class FolderScan {
 public:
  FolderScan(std::string root, Progress& progress);

  /// Takes those that are missing and whose folders are still the same, at a stat per folder.
  void adopt(const Tree& candidates);
  std::vector<std::string> missing() const;
  /// Returns how many folders that read.
  std::int64_t scan(const std::vector<std::string>& names);
  /// Once nothing is missing.
  const Tree& tree() const { return tree_; }

 private:
  /// Null if the root has no such class.
  Tree::value_type* place_of(const std::string& name);

  std::string root_;
  Progress& progress_;
  std::vector<std::string> names_;
  Tree tree_;
};

}  // namespace stoker::dataset
