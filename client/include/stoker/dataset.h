#pragma once

#include <array>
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

/// The classes that the values in a mask's file stand for. Give one of the two, or neither if the
/// values are the classes.
struct MaskValues {
  /// Gray levels or palette indices.
  std::vector<std::pair<int, int>> levels = {};
  std::vector<std::pair<std::array<std::uint8_t, 3>, int>> colors = {};
};

/// A table's column, by its title or by its number from 0. That of an image or a mask may also be
/// a pattern, such as "{id}.png".
class STOKER_EXPORT Column {
 public:
  Column() = default;
  Column(int number);
  Column(const std::string& title) : spelling_(title.starts_with('#') ? "#" + title : title) {}
  Column(const char* title) : Column(std::string(title)) {}

  const std::string& spelling() const { return spelling_; }

 private:
  std::string spelling_;
};

/// What an ImageList's columns mean. The image is guessed unless it is named, and so is the label,
/// unless it, a text or a mask is named.
struct ListColumns {
  Column image = {};
  std::vector<Column> label = {};
  bool has_no_label = false;
  /// With one, a cell lists several names, and the label is multi-hot.
  std::string label_separator = {};
  Column text = {};
  Column mask = {};
  MaskValues mask_values = {};
  int mask_fill = 255;
};

/// CSV, TSV, `path label` lines or JSON Lines.
class STOKER_EXPORT ImageList : public Dataset {
 public:
  /// An empty root is the list's folder. `classes` fixes the numbers of class names.
  explicit ImageList(const std::filesystem::path& csv, const std::filesystem::path& root = {},
                     transforms::Compose transform = {}, const Decoding& decoding = {},
                     const std::vector<std::string>& classes = {});
  ImageList(const std::filesystem::path& csv, const std::filesystem::path& root,
            const transforms::Compose& transform, const Decoding& decoding,
            const std::vector<std::string>& classes, const ListColumns& columns);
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
  /// `text` is the extension of a caption, or "json:KEY".
  WebDataset(const Paths& shards, const transforms::Compose& transform, const Decoding& decoding,
             const Members& members, const std::vector<std::string>& classes,
             const std::string& text);
};

/// How the names of images and of masks end, such as "_leftImg8bit.png". Default: any extension.
struct Suffixes {
  std::string image = {};
  std::string mask = {};
};

/// Images and masks whose paths below two folders differ only in their suffixes.
class STOKER_EXPORT SegmentationFolder : public Dataset {
 public:
  SegmentationFolder(const std::filesystem::path& images, const std::filesystem::path& masks,
                     transforms::Compose transform = {}, const Decoding& decoding = {},
                     int mask_fill = 255);
  SegmentationFolder(const std::filesystem::path& images, const std::filesystem::path& masks,
                     const transforms::Compose& transform, const Decoding& decoding, int mask_fill,
                     const Suffixes& suffixes, const MaskValues& mask_values = {});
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

/// An epoch has `length` samples, by default as many as the datasets together, and takes them from
/// each in the proportions of `weights`. Each dataset keeps its transform, until the Mix is given
/// one. size() is an epoch's, and at() takes a position in one fixed epoch.
class STOKER_EXPORT Mix : public Dataset {
 public:
  Mix(const std::vector<Dataset>& datasets, const std::vector<double>& weights,
      std::optional<std::int64_t> length = std::nullopt);
};

}  // namespace stoker
