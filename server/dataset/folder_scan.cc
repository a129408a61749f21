#include "server/dataset/folder_scan.h"

#include <strings.h>

#include <algorithm>
#include <boost/sort/spreadsort/string_sort.hpp>
#include <map>
#include <mutex>
#include <span>

#include "common/fail.h"
#include "common/listing.h"
#include "common/samples.h"
#include "server/dataset/digest.h"
#include "server/dataset/parallel_for.h"
#include "server/storage/storage.h"

namespace stoker::dataset {
namespace {

using FolderId = std::pair<std::uint64_t, std::uint64_t>;

FolderId id_of(const storage::Status& status) { return {status.device, status.identity.inode}; }

struct Folder {
  storage::Status status;
  std::vector<std::string> images;
  std::vector<std::string> subfolders;
};

using NameTest = bool (*)(std::string_view);

bool has_extension_among(std::string_view name, std::span<const char* const> extensions) {
  const std::string_view extension = name.substr(std::min(name.rfind('.'), name.size()));
  return std::ranges::any_of(extensions, [&](std::string_view known) {
    return known.size() == extension.size() &&
           strncasecmp(extension.data(), known.data(), known.size()) == 0;
  });
}

Folder read_folder(const std::string& path, bool is_root, NameTest is_images_name) {
  storage::Folder listed;
  try {
    listed = storage::list(path);
  } catch (const SampleError& error) {
    fail<ConfigError>("cannot list the folder {}: {}", path, error.what());
  } catch (const storage::AccessError& error) {
    throw ConfigError(error.what());
  }
  Folder folder{listed.status};
  for (auto& [name, kind] : listed.entries) {
    if (name.starts_with('.')) continue;
    if (name.empty()) {
      fail<ConfigError>("some keys begin with {}//, which no folder would have; rename them", path);
    }
    const bool is_image = is_images_name(name);
    // A link named like an image is taken for one: trees of links would cost a stat per file.
    if (!kind && (is_root || !is_image)) kind = storage::status_of(path + "/" + name).kind;
    if (kind == storage::Kind::kFolder) {
      folder.subfolders.push_back(std::move(name));
    } else if (is_image) {
      folder.images.push_back(std::move(name));
    }
  }
  // Names tend to begin alike, which a radix sort looks at only once.
  boost::sort::spreadsort::string_sort(folder.images.begin(), folder.images.end());
  std::ranges::sort(folder.subfolders);
  return folder;
}

class ClassScanner {
 public:
  ClassScanner(const std::string& root, FolderId root_id, NameTest is_images_name,
               Progress& progress)
      : root_(root), root_id_(root_id), is_images_name_(is_images_name), progress_(progress) {}

  /// With several threads, the folders are noted in no fixed order.
  proto::ClassScan scan(const std::string& name, std::size_t threads = 1) && {
    scan_.set_name(name);
    walk(name, {root_id_}, threads);
    std::string& paths = *scan_.mutable_paths();
    for (const auto& [folder, images] : images_) {
      for (const std::string& image : images) {
        paths.append(folder).append("/").append(image).push_back('\0');
      }
    }
    paths.shrink_to_fit();
    return std::move(scan_);
  }

 private:
  void walk(const std::string& relative, std::vector<FolderId> ancestors, std::size_t threads) {
    Folder folder = read_folder(root_ + "/" + relative, false, is_images_name_);
    progress_.samples += std::ssize(folder.images);
    if (std::ranges::count(ancestors, id_of(folder.status)) > 0) {
      fail<ConfigError>("{}/{} links to a folder that holds it; remove the link", root_, relative);
    }
    std::unique_lock lock(mutex_);
    proto::ClassScan::Folder& noted = *scan_.add_folders();
    noted.set_path(relative);
    noted.set_stamp(folder.status.version);
    images_[relative] = std::move(folder.images);
    lock.unlock();
    ancestors.push_back(id_of(folder.status));
    const std::size_t count = folder.subfolders.size();
    parallel_for(count, threads, [&](std::size_t i) {
      walk(fmt::format("{}/{}", relative, folder.subfolders[i]), ancestors,
           std::max<std::size_t>(threads / count, 1));
    });
  }

  const std::string& root_;
  FolderId root_id_;
  NameTest is_images_name_;
  Progress& progress_;
  /// Guards the next two.
  std::mutex mutex_;
  proto::ClassScan scan_;
  /// By folder.
  std::map<std::string, std::vector<std::string>> images_;
};

}  // namespace

bool has_folder_extension(std::string_view name) {
  return has_extension_among(name, kImageExtensions);
}

bool has_image_extension(std::string_view name) {
  return has_folder_extension(name) || has_extension_among(name, kOtherImageExtensions);
}

Tree scan_classes(const std::string& root, const std::vector<std::string>& names,
                  Progress& progress) {
  Tree tree(names.size());
  const FolderId root_id = id_of(storage::status_of(root));
  progress.total += std::ssize(names);
  if (is_url(root)) progress.is_remote = true;
  parallel_for(names.size(), threads_for(root), [&](std::size_t i) {
    tree[i] = std::make_shared<proto::ClassScan>(
        ClassScanner(root, root_id, has_folder_extension, progress).scan(names[i]));
    ++progress.done;
  });
  return tree;
}

std::string list_images_below(const std::string& folder, Progress& progress) {
  if (!is_location(folder)) fail<ConfigError>("the path {} must be absolute", folder);
  if (is_url(folder)) progress.is_remote = true;
  // The scanner joins its root and a name with a slash.
  const std::size_t slash = folder.find('/');
  const std::string root = folder.substr(0, slash);
  const std::string name = folder.substr(slash + 1);
  const proto::ClassScan scan = ClassScanner(root, {}, has_image_extension, progress)
                                    .scan(name, is_url(folder) ? kRemoteThreads : 1);
  std::string below;
  for_each_entry(scan.paths(), [&](std::string_view path, std::int64_t /*number*/) {
    below.append(path.substr(name.size() + 1)).push_back('\0');
  });
  return below;
}

Tree to_tree(ClassScans&& classes) {
  Tree tree;
  for (auto& scan : classes) tree.push_back(std::make_shared<proto::ClassScan>(std::move(scan)));
  return tree;
}

std::uint64_t fingerprint_of(const Tree& tree) {
  std::uint64_t hash = 0;
  for (const auto& scan : tree) hash = digest_of(hash, scan->name(), scan->paths());
  return hash | 1;
}

FolderScan::FolderScan(std::string root, Progress& progress)
    : root_(std::move(root)),
      progress_(progress),
      names_(read_folder(root_, true, has_folder_extension).subfolders),
      tree_(names_.size()) {
  if (names_.empty()) {
    fail<ConfigError>(
        "{} has no class folders; ImageFolder expects root/class/image.jpg, Images reads a "
        "folder without labels, and shards are named by a pattern such as 'root/*.tar'",
        root_);
  }
}

void FolderScan::adopt(const Tree& candidates) {
  const auto is_same = [&](const proto::ClassScan::Folder& folder) {
    return storage::is_unchanged(root_ + "/" + folder.path(), folder.stamp());
  };
  parallel_for(candidates.size(), threads_for(root_), [&](std::size_t i) {
    auto* place = place_of(candidates[i]->name());
    if (place != nullptr && !*place && std::ranges::all_of(candidates[i]->folders(), is_same)) {
      *place = candidates[i];
    }
  });
}

std::vector<std::string> FolderScan::missing() const {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (!tree_[i]) names.push_back(names_[i]);
  }
  return names;
}

std::int64_t FolderScan::scan(const std::vector<std::string>& names) {
  std::int64_t folders = 0;
  for (const auto& scan : scan_classes(root_, names, progress_)) {
    folders += scan->folders_size();
    *place_of(scan->name()) = scan;
  }
  return folders;
}

Tree::value_type* FolderScan::place_of(const std::string& name) {
  const auto found = std::ranges::lower_bound(names_, name);
  return found != names_.end() && *found == name ? &tree_[found - names_.begin()] : nullptr;
}

}  // namespace stoker::dataset
