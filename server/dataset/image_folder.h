#pragma once

#include <vector>

#include "server/dataset/concat_index.h"
#include "server/dataset/dataset.h"
#include "server/dataset/folder_scan.h"

namespace stoker::dataset {

class ImageFolder final : public Dataset {
 public:
  /// Throws ConfigError if the tree holds no image.
  ImageFolder(std::string root, Tree tree);

  const Tree& tree() const { return tree_; }

  std::int64_t size() const override { return std::ssize(paths_); }
  std::uint64_t fingerprint() const override { return fingerprint_; }
  std::string name() const override { return root_; }
  Record read_record(std::int64_t sample, LoadedRanges /*loaded*/) const override {
    return labelled(classes_.place_of(sample).run);
  }
  std::string path(std::int64_t sample) const override { return root_ + "/" + paths_[sample]; }
  void describe(bool with_samples, proto::Description& description) const override;
  void write_listing(const WritePart& write) const override {
    for (const auto& scan : tree_) write(*scan);
  }

 private:
  std::string root_;
  Tree tree_;
  /// They point into the tree.
  std::vector<const char*> paths_;
  ConcatIndex classes_;
  std::uint64_t fingerprint_;
};

}  // namespace stoker::dataset
