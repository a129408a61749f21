#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <map>

#include "common/fail.h"
#include "common/text.h"
#include "server/dataset/file_list.h"
#include "server/dataset/folder_scan.h"
#include "server/dataset/registry.h"

namespace stoker::dataset {
namespace {

/// Paths below a folder, by what is left of them without their suffixes.
using FilesByStem = std::map<std::string, std::string>;

/// A suffix may leave the extension out. None if the path has another.
std::optional<std::string_view> stem_of(std::string_view path, std::string_view suffix) {
  const auto has_suffix = [&] { return boost::iends_with(path, suffix); };
  if (suffix.empty() || !has_suffix()) path = path.substr(0, path.rfind('.'));
  if (!has_suffix()) return std::nullopt;
  return path.substr(0, path.size() - suffix.size());
}

/// `parameter` names the suffix. Files with the `rival` suffix, if that is longer, are another's.
FilesByStem files_by_stem(const std::string& folder, const char* parameter,
                          const std::string& suffix, const std::string& rival, Progress& progress) {
  const std::string listed = list_images_below(folder, progress);
  FilesByStem files;
  for_each_entry(listed, [&](std::string_view path, std::int64_t /*number*/) {
    const auto stem = stem_of(path, suffix);
    const auto rivals = rival.empty() ? std::nullopt : stem_of(path, rival);
    if (!stem || (rivals && (rivals->size() < stem->size() || suffix.empty()))) return;
    const auto [known, is_new] = files.emplace(*stem, path);
    // A GIF or AVIF beside another file is taken for a preview.
    if (is_new || !has_folder_extension(path)) return;
    if (has_folder_extension(known->second)) {
      fail<ConfigError>("{} has both {} and {}, so pairs are ambiguous; remove one, or pass {}=",
                        folder, known->second, path, parameter);
    }
    known->second = path;
  });
  if (files.empty() && !suffix.empty()) {
    fail<ConfigError>("no image in {} ends in the {} {}{}", folder, parameter, in_quotes(suffix),
                      listed.empty() ? "" : "; the first is " + in_quotes(listed.c_str()));
  }
  return files;
}

/// The suffixes that would pair the mask, if an image's name begins like its own.
std::string suffix_advice(const std::string& mask, const FilesByStem& images,
                          const FilesByStem& masks) {
  constexpr std::size_t kMaxShown = 4;
  const std::size_t name = mask.rfind('/') + 1;
  for (std::size_t end = mask.rfind('.'); end > name && end != std::string::npos;
       end = mask.find_last_of("_-.", end - 1)) {
    const std::string stem = mask.substr(0, end);
    const auto suffixes_in = [&](const FilesByStem& files) {
      std::vector<std::string> suffixes;
      for (auto file = files.lower_bound(stem);
           file != files.end() && file->first.starts_with(stem) && suffixes.size() < kMaxShown;
           ++file) {
        if (std::isalnum(static_cast<unsigned char>(file->second[end])) != 0) continue;
        suffixes.push_back(in_quotes(file->second.substr(end)));
      }
      return suffixes;
    };
    if (const auto of_images = suffixes_in(images); !of_images.empty()) {
      return fmt::format("pass image_suffix={} and mask_suffix={}", fmt::join(of_images, " or "),
                         fmt::join(suffixes_in(masks), " or "));
    }
  }
  return "if their names end differently, pass image_suffix= and mask_suffix=";
}

std::shared_ptr<Dataset> open_segmentation_folder(const proto::Dataset& dataset,
                                                  const Opening& how) {
  const auto& spec = dataset.segmentation_folder();
  const bool is_one_folder = spec.images() == spec.masks();
  const FilesByStem images = files_by_stem(spec.images(), "image_suffix", spec.image_suffix(),
                                           is_one_folder ? spec.mask_suffix() : "", how.progress);
  const FilesByStem masks = files_by_stem(spec.masks(), "mask_suffix", spec.mask_suffix(),
                                          is_one_folder ? spec.image_suffix() : "", how.progress);
  proto::Listing listing;
  listing.set_root(spec.images());
  listing.set_mask_root(spec.masks());
  const bool has_only_rare_formats = std::ranges::none_of(
      masks, [](const auto& mask) { return has_folder_extension(mask.second); });
  for (const auto& [stem, mask] : masks) {
    const auto image = images.find(stem);
    if (image != images.end()) {
      listing.mutable_paths()->append(image->second).push_back('\0');
      listing.mutable_mask_paths()->append(mask).push_back('\0');
    } else if (has_folder_extension(mask) || has_only_rare_formats) {
      fail<ConfigError>("the mask {}/{} has no image named {}{} in {}; {}", spec.masks(), mask,
                        stem, spec.image_suffix().empty() ? ".*" : spec.image_suffix(),
                        spec.images(), suffix_advice(mask, images, masks));
    }
  }
  if (listing.paths().empty()) fail<ConfigError>("{} is empty: it has no mask", spec.masks());
  ListingNotes notes;
  if (is_one_folder && listing.paths() == listing.mask_paths()) {
    notes.warnings.push_back(fmt::format(
        "each image in {} is its own mask; tell them apart with mask_suffix=", spec.images()));
  }
  const auto is_unpaired = [&](const auto& image) { return !masks.contains(image.first); };
  if (const auto first = std::ranges::find_if(images, is_unpaired); first != images.end()) {
    notes.warnings.push_back(
        fmt::format("{} image(s) in {} have no mask and are left out, such as {}",
                    std::ranges::count_if(images, is_unpaired), spec.images(), first->second));
  }
  return std::make_shared<FileList>(spec.images(), std::move(listing), spec.mask_values(),
                                    std::move(notes));
}

const Registration kSegmentationFolder(proto::Dataset::kSegmentationFolder,
                                       open_segmentation_folder);

}  // namespace
}  // namespace stoker::dataset
