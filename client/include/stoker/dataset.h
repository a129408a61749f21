#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/batch.h"
#include "stoker/export.h"
#include "stoker/transforms.h"

namespace stoker {

class DatasetState;

struct Decoding {
  /// "RGB" or "L".
  std::string mode = "RGB";
  bool exif_transpose = false;
};

/// A handle: copies share everything. A daemon lists the samples when they are first asked for, and
/// that listing then holds for the dataset's life. Any thread may use it.
class STOKER_EXPORT Dataset {
 public:
  struct Sample {
    std::filesystem::path path;
    std::int64_t target = 0;
  };

  std::int64_t size() const;
  /// Empty for a dataset without class names, without image files, or without integer labels.
  std::vector<std::string> classes() const;
  std::vector<Sample> samples() const;
  std::vector<std::int64_t> targets() const;
  /// One transformed sample, as a batch of one row. The seed decides its augmentation.
  Batch at(std::int64_t index, std::uint64_t seed = 0) const;

  /// Loaders take it up at their next pass.
  void set_transform(transforms::Compose transform);

 protected:
  /// `kind` names a field of the Dataset message, and `fields` are that message's.
  Dataset(const std::string& kind, const std::vector<detail::Field>& fields,
          const transforms::Compose& transform, const Decoding& decoding = {}, int mask_fill = 0);
  explicit Dataset(std::shared_ptr<DatasetState> state) : state_(std::move(state)) {}

  /// Absolute. Throws ConfigError if there is no such file or folder.
  static std::string existing(const std::filesystem::path& path);

 private:
  friend class DatasetState;
  std::shared_ptr<DatasetState> state_;
};

// docs/datasets.md describes each kind's files and arrays.

using Paths = std::vector<std::filesystem::path>;

/// Images in a folder per class, in torchvision's order. Hidden entries are left out.
class STOKER_EXPORT ImageFolder : public Dataset {
 public:
  explicit ImageFolder(const std::filesystem::path& root, transforms::Compose transform = {},
                       const Decoding& decoding = {});
};

/// Every image below a folder, with no label.
class Images : public Dataset {
 public:
  explicit Images(const std::filesystem::path& root, const transforms::Compose& transform = {},
                  const Decoding& decoding = {})
      : Dataset("images", {{"root", existing(root)}}, transform, decoding) {}
};

/// MNIST's format, gzipped or not.
class STOKER_EXPORT Idx : public Dataset {
 public:
  Idx(const std::filesystem::path& images, const std::filesystem::path& labels,
      transforms::Compose transform = {});
};

/// CSV, TSV or `path label` lines.
class STOKER_EXPORT ImageList : public Dataset {
 public:
  /// An empty root is the list's folder. `classes` fixes the numbers of class names.
  explicit ImageList(const std::filesystem::path& csv, const std::filesystem::path& root = {},
                     transforms::Compose transform = {}, const Decoding& decoding = {},
                     const std::vector<std::string>& classes = {});
};

/// Which of a tar sample's members are taken. Empty for what the first sample suggests.
struct Members {
  std::string image = {};
  /// An extension, "json:KEY", or "none".
  std::string label = {};
};

/// Tar files, named by paths, wildcards or brace ranges.
class STOKER_EXPORT WebDataset : public Dataset {
 public:
  explicit WebDataset(const Paths& shards, transforms::Compose transform = {},
                      const Decoding& decoding = {}, const Members& members = {},
                      const std::vector<std::string>& classes = {});
};

/// Images and masks whose paths below two folders differ only in their extensions.
class STOKER_EXPORT SegmentationFolder : public Dataset {
 public:
  SegmentationFolder(const std::filesystem::path& images, const std::filesystem::path& masks,
                     transforms::Compose transform = {}, const Decoding& decoding = {},
                     int mask_fill = 255);
};

/// The rows of .npy files. With a transform, even an empty one, the first holds uint8 images.
class STOKER_EXPORT Arrays : public Dataset {
 public:
  explicit Arrays(const Paths& npy_files,
                  const std::optional<transforms::Compose>& transform = std::nullopt);
};

/// Windows over .bin or .npy files of tokens, named as WebDataset's shards are.
class STOKER_EXPORT Tokens : public Dataset {
 public:
  Tokens(const Paths& files, int seq_len, std::optional<DType> dtype = std::nullopt);
};

}  // namespace stoker
