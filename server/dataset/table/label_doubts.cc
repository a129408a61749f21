#include "server/dataset/table/label_doubts.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <set>

#include "common/cells.h"
#include "common/text.h"
#include "server/dataset/folder_scan.h"
#include "server/dataset/labels.h"

namespace stoker::dataset {
namespace {

using Words = std::initializer_list<std::string_view>;

bool is_among(std::string_view word, Words words) {
  return std::ranges::any_of(words, [&](auto each) { return boost::iequals(word, each); });
}

std::string guess_text(const LabelGuess& guess) {
  constexpr std::size_t kShownColumns = 6;
  std::vector<std::string> names;
  for (const std::size_t column : guess.taken) {
    names.push_back(names.size() < kShownColumns ? guess.columns.name(column) : "...");
    if (names.size() > kShownColumns) break;
  }
  return fmt::format("the label is taken from column{} {}", names.size() == 1 ? "" : "s",
                     fmt::join(names, ", "));
}

/// Row numbers and ids never repeat.
bool has_repeats(std::span<const KeptRow> rows, std::size_t column) {
  std::set<std::string> seen;
  return !std::ranges::all_of(
      rows, [&](const KeptRow& row) { return seen.emplace(cell_in(row.cells(), column)).second; });
}

/// A class that seems to list several, with this between them. Empty if none does.
std::string_view combination_in(const LabelGuess& guess, char separator) {
  // More would be captions.
  constexpr int kMaxClasses = 100'000;
  const auto& classes = guess.listing.classes();
  std::set<std::string_view> parts;
  std::string_view example;
  for (int i = 0; i < std::min(classes.size(), kMaxClasses); ++i) {
    if (example.empty() && classes[i].find(separator) != std::string::npos) example = classes[i];
    for_each_item(
        classes[i], [&](std::string_view part) { parts.insert(trimmed(part)); }, separator);
  }
  // Names have more words among them than there are names, and combinations fewer.
  const bool is_likely =
      separator == '|' || separator == ';' || std::ssize(parts) < classes.size() ||
      is_among(guess.columns.title(guess.taken[0]), {"labels", "tags", "genres"}) ||
      std::ranges::all_of(parts, [](auto part) { return number_in(part).has_value(); });
  return is_likely ? example : std::string_view();
}

bool has_captions(const LabelGuess& guess) {
  const auto& classes = guess.listing.classes();
  std::int64_t spaces = 0;
  for (const std::string& name : classes) spaces += std::ranges::count(name, ' ');
  const bool is_so_titled =
      is_among(guess.columns.title(guess.taken[0]),
               {"caption", "text", "title", "description", "sentence", "prompt", "comment"});
  // Five captions may share an image, but few images a caption.
  const bool are_distinct = 2 * std::int64_t{classes.size()} > guess.listing.labels_size();
  return is_so_titled ? spaces > 0 || are_distinct
                      : are_distinct && spaces >= 2 * std::int64_t{classes.size()};
}

}  // namespace

std::string doubt_about_columns(const LabelGuess& guess) {
  const Columns& columns = guess.columns;
  const auto is_label = [&](std::size_t column) {
    return is_among(columns.title(column), {"label", "labels", "class", "target", "category"});
  };
  const auto is_no_label = [&](std::size_t column) {
    return is_among(columns.title(column), {"split", "fold", "kfold", "set", "subset", "is_valid"});
  };
  const auto may_be_label = [&](std::size_t column) {
    return is_label(column) || has_repeats(guess.first_rows, column);
  };
  if (guess.taken.empty()) return "";
  if (guess.taken.size() == 1 && is_label(guess.taken[0])) return "";
  const auto other = std::ranges::find_if(guess.ignored, may_be_label);
  const auto own = std::ranges::find_if(guess.taken, is_label);
  if (other != guess.ignored.end() || own != guess.taken.end()) {
    return fmt::format("{}; if it is column {}, pass label={}", guess_text(guess),
                       columns.name(own != guess.taken.end() ? *own : *other),
                       columns.name(own != guess.taken.end() ? *own : *other));
  }
  const auto& classes = guess.listing.classes();
  const bool has_splits = !classes.empty() && std::ranges::all_of(classes, [](const auto& name) {
    return is_among(name, {"train", "training", "val", "valid", "validation", "test"});
  });
  if (!has_splits && std::ranges::none_of(guess.taken, is_no_label)) return "";
  return fmt::format("{}, which may be the split; name it with label=, or pass label=[]; {}",
                     guess_text(guess), columns.all());
}

std::string doubt_about_classes(const LabelGuess& guess) {
  const auto& classes = guess.listing.classes();
  if (classes.empty() || guess.taken.size() != 1 || !guess.listing.tags().empty()) return "";
  const std::string column = guess.columns.name(guess.taken[0]);
  const auto doubt = [&](std::string_view example, const std::string& remedy) {
    return fmt::format("{}, so {} is a class; {}, and if that is meant, label={}",
                       guess_text(guess), in_quotes(example), remedy, column);
  };
  if (has_image_extension(classes[0])) return doubt(classes[0], "for masks, pass mask=" + column);
  if (has_captions(guess)) return doubt(classes[0], "for captions, pass text=" + column);
  for (const char separator : {'|', ';', ',', ' '}) {
    const std::string_view example = combination_in(guess, separator);
    if (example.empty()) continue;
    return doubt(example, fmt::format("if it lists several, pass label_separator='{}'", separator));
  }
  return "";
}

}  // namespace stoker::dataset
