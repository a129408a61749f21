#include "client/cli/dataset_flags.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <cstdio>

#include "client/src/description/paths.h"
#include "common/fail.h"
#include "common/location.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

/// Digits are a column's number.
Column column_named(const std::string& word) {
  const bool is_number = !word.empty() && word.size() < 10 &&
                         word.find_first_not_of("0123456789") == std::string::npos;
  return is_number ? Column(std::stoi(word)) : Column(word);
}

MaskValues mask_values_in(const std::vector<std::string>& pairs) {
  MaskValues values;
  for (const std::string& pair : pairs) {
    std::array<std::uint8_t, 3> color{};
    int level = 0;
    int number = 0;
    int length = 0;
    if (std::sscanf(pair.c_str(), "#%2hhx%2hhx%2hhx:%9d%n", color.data(), &color[1], &color[2],
                    &number, &length) == 4) {
      values.colors.emplace_back(color, number);
    } else if (std::sscanf(pair.c_str(), "%9d:%9d%n", &level, &number, &length) == 2) {
      values.levels.emplace_back(level, number);
    }
    if (length == 0 || length != std::ssize(pair)) {
      fail<ConfigError>("--mask-values has '{}', where a pair such as 255:1 or '#800000:1' is due",
                        pair);
    }
  }
  return values;
}

/// An s3:// URL is judged by its name alone.
bool is_folder(const fs::path& path) {
  if (!is_s3_url(path.native())) return fs::is_directory(path);
  const bool is_bucket = origin_of(path.native()) == path.native();
  return is_bucket || (!path.has_extension() && !path.native().ends_with("-ubyte"));
}

/// A URL is assumed to have some.
bool has_subfolders(const fs::path& folder) {
  if (is_url(folder.native())) return true;
  std::error_code ignored;
  return std::ranges::any_of(fs::directory_iterator(folder, ignored), [&](const auto& entry) {
    return !entry.path().filename().native().starts_with('.') && entry.is_directory(ignored);
  });
}

/// Hands out each flag once, so that those which nothing has asked for remain.
class FlagReader {
 public:
  explicit FlagReader(DatasetFlags flags) : flags_(std::move(flags)) {}

  Dataset read(const fs::path& path) {
    if (names_url(path)) existing(path);
    Dataset dataset = is_folder(path) ? read_folder(path) : read_file(path);
    if (flags_ != DatasetFlags()) {
      fail<ConfigError>(
          "a flag does not apply to {}; see `stoker check --help` for what each is for",
          path.string());
    }
    return dataset;
  }

 private:
  template <class Value>
  static Value take(Value& flag) {
    return std::exchange(flag, {});
  }

  Dataset read_folder(const fs::path& path) {
    if (!flags_.labels.empty() || !flags_.mask.empty() || !flags_.mask_suffix.empty()) {
      const std::string masks = take(flags_.labels.empty() ? flags_.mask : flags_.labels);
      return SegmentationFolder(path, masks.empty() ? path : fs::path(masks), {}, {},
                                take(flags_.mask_fill).value_or(255),
                                {take(flags_.image_suffix), take(flags_.mask_suffix)},
                                mask_values_in(take(flags_.mask_values)));
    }
    if (take(flags_.has_no_label) || !has_subfolders(path)) return Images(path);
    return ImageFolder(path);
  }

  Dataset read_file(const fs::path& path) {
    const std::string name =
        boost::to_lower_copy(fs::path(without_query(path.native())).filename().string());
    const auto ends_in = [&](std::initializer_list<const char*> endings) {
      return std::ranges::any_of(endings,
                                 [&](const char* ending) { return name.ends_with(ending); });
    };
    if (ends_in({".tar"})) return read_shards(path);
    if (ends_in({".tar.gz", ".tgz", ".tar.zst", ".tar.xz", ".tar.bz2", ".zip"})) {
      fail<ConfigError>(
          "{} is compressed, so its samples cannot be read in a shuffled order; unpack it to a "
          "plain .tar file or a folder",
          existing(path));
    }
    if (ends_in({".csv", ".tsv", ".txt", ".lst", ".json", ".jsonl", ".ndjson", ".parquet", ".pq"}))
      return read_list(path);
    fs::path labels = take(flags_.labels);
    if (ends_in({".npy"}))
      return Arrays(labels.empty() ? Paths{path} : Paths{path, labels}, transforms::Compose());
    existing(path);
    if (labels.empty()) {
      labels = path.parent_path() /
               boost::replace_first_copy(path.filename().string(), "images-idx3", "labels-idx1");
    }
    if (labels != path) return Idx(path, labels);
    if (flags_ != DatasetFlags()) return read_list(path);
    fail<ConfigError>(
        "{} is a file; give a folder, a .csv, .jsonl, .parquet, .tar or .npy file, or IDX images "
        "with --labels",
        path.string());
  }

  Dataset read_shards(const fs::path& path) {
    Members members{take(flags_.image), take(flags_.has_no_label) ? "none" : ""};
    if (flags_.label.size() == 1) members.label = take(flags_.label).front();
    return WebDataset({path}, {}, {}, members, take(flags_.classes), take(flags_.text));
  }

  Dataset read_list(const fs::path& path) {
    ListColumns columns{.image = column_named(take(flags_.image)),
                        .has_no_label = take(flags_.has_no_label),
                        .label_separator = take(flags_.label_separator),
                        .text = column_named(take(flags_.text)),
                        .mask = column_named(take(flags_.mask)),
                        .mask_values = mask_values_in(take(flags_.mask_values))};
    if (!columns.mask.spelling().empty()) columns.mask_fill = take(flags_.mask_fill).value_or(255);
    for (const std::string& label : take(flags_.label))
      columns.label.push_back(column_named(label));
    return ImageList(path, take(flags_.root), {}, {}, take(flags_.classes), columns);
  }

  DatasetFlags flags_;
};

}  // namespace

Dataset dataset_at(const fs::path& path, const DatasetFlags& flags) {
  return FlagReader(flags).read(path);
}

std::string with_flags(const std::string& message) {
  std::vector<std::string> flags;
  for (const std::string argument : {"image", "label", "label_separator", "text", "mask", "classes",
                                     "image_suffix", "mask_suffix", "mask_values", "mask_fill"}) {
    if (message.find(" " + argument + "=") == std::string::npos) continue;
    flags.push_back("--" + boost::replace_all_copy(argument, "_", "-"));
  }
  if (message.find(" label=[]") != std::string::npos) flags.emplace_back("--no-label");
  if (message.find("check root") != std::string::npos) flags.emplace_back("--root");
  return flags.empty()
             ? message
             : fmt::format("{} (on the command line: {})", message, fmt::join(flags, ", "));
}

}  // namespace stoker
