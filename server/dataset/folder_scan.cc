#include "server/dataset/folder_scan.h"

#include <dirent.h>
#include <strings.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "common/fail.h"
#include "common/samples.h"
#include "server/dataset/at_once.h"
#include "server/dataset/digest.h"
#include "server/dataset/file.h"
#include "server/system/storage_timer.h"

namespace stoker {
namespace {

using Identity = std::pair<dev_t, ino_t>;

struct Folder {
  Identity identity;
  Stamp stamp = kNoStamp;
  std::vector<std::string> images;
  std::vector<std::string> subfolders;
};

Folder read_folder(const std::string& path, bool is_root) {
  const StorageTimer timer(path);
  const auto close = [](DIR* stream) { closedir(stream); };
  const std::unique_ptr<DIR, decltype(close)> stream(opendir(path.c_str()));
  struct stat status{};
  if (!stream || fstat(dirfd(stream.get()), &status) != 0) {
    fail<ConfigError>("cannot list the folder {}: {}", path, errno_text());
  }
  Folder folder{{status.st_dev, status.st_ino}, stamp_of_folder(dirfd(stream.get()))};
  while (true) {
    errno = 0;
    const dirent* entry = readdir(stream.get());
    if (entry == nullptr) break;
    if (entry->d_name[0] == '.') continue;
    const bool is_image = has_image_extension(entry->d_name);
    // A link named like an image is taken for one: trees of links would cost a stat per file.
    const bool unsure =
        (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) && (is_root || !is_image);
    if (entry->d_type == DT_DIR ||
        (unsure && fstatat(dirfd(stream.get()), entry->d_name, &status, 0) == 0 &&
         S_ISDIR(status.st_mode))) {
      folder.subfolders.emplace_back(entry->d_name);
    } else if (is_image) {
      folder.images.emplace_back(entry->d_name);
    }
  }
  if (errno != 0) fail<ConfigError>("cannot list the folder {}: {}", path, errno_text());
  std::ranges::sort(folder.images);
  std::ranges::sort(folder.subfolders);
  return folder;
}

class ClassScanner {
 public:
  explicit ClassScanner(const std::string& root) : root_(root) {
    if (struct stat top{}; stat(root.c_str(), &top) == 0) {
      ancestors_.emplace_back(top.st_dev, top.st_ino);
    }
  }

  proto::ClassScan scan(const std::string& name) && {
    scan_.set_name(name);
    walk(name);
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
  void walk(const std::string& relative) {
    Folder folder = read_folder(root_ + "/" + relative, false);
    if (std::ranges::count(ancestors_, folder.identity) > 0) {
      fail<ConfigError>("{}/{} links to a folder that holds it; remove the link", root_, relative);
    }
    proto::ClassScan::Folder& noted = *scan_.add_folders();
    noted.set_path(relative);
    noted.set_stamp(folder.stamp);
    images_[relative] = std::move(folder.images);
    ancestors_.push_back(folder.identity);
    for (const std::string& name : folder.subfolders) walk(fmt::format("{}/{}", relative, name));
    ancestors_.pop_back();
  }

  const std::string& root_;
  proto::ClassScan scan_;
  std::vector<Identity> ancestors_;
  /// By folder.
  std::map<std::string, std::vector<std::string>> images_;
};

}  // namespace

bool has_image_extension(std::string_view name) {
  const std::string extension(name.substr(std::min(name.rfind('.'), name.size())));
  return std::ranges::any_of(kImageExtensions, [&](const char* known) {
    return strcasecmp(extension.c_str(), known) == 0;
  });
}

Tree scan_classes(const std::string& root, const std::vector<std::string>& names) {
  Tree tree(names.size());
  for_each_at_once(names.size(), [&](std::size_t i) {
    tree[i] = std::make_shared<proto::ClassScan>(ClassScanner(root).scan(names[i]));
  });
  return tree;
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

FolderScan::FolderScan(std::string root)
    : root_(std::move(root)), names_(read_folder(root_, true).subfolders), tree_(names_.size()) {
  if (names_.empty()) {
    fail<ConfigError>("{} has no class folders; ImageFolder expects root/class/image.jpg", root_);
  }
}

void FolderScan::adopt(const Tree& candidates) {
  const auto is_same = [&](const proto::ClassScan::Folder& folder) {
    return folder.stamp() != kNoStamp &&
           stamp_of_folder(root_ + "/" + folder.path()) == folder.stamp();
  };
  for_each_at_once(candidates.size(), [&](std::size_t i) {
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
  for (const auto& scan : scan_classes(root_, names)) {
    folders += scan->folders_size();
    *place_of(scan->name()) = scan;
  }
  return folders;
}

Tree::value_type* FolderScan::place_of(const std::string& name) {
  const auto found = std::ranges::lower_bound(names_, name);
  return found != names_.end() && *found == name ? &tree_[found - names_.begin()] : nullptr;
}

}  // namespace stoker
