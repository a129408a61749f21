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
    if (example.empty() && trimmed(classes[i]).find(separator) != std::string::npos)
      example = classes[i];
    for_each_item(
        classes[i], [&](std::string_view part) { parts.insert(trimmed(part)); }, separator);
  }
  // So many are longer than another class, and have it among their parts.
  const std::set<std::string_view> names(classes.begin(),
                                         classes.begin() + std::min(classes.size(), kMaxClasses));
  const auto extensions = std::ranges::count_if(names, [&](std::string_view name) {
    bool has_class = false;
    for_each_item(
        name,
        [&](std::string_view part) {
          has_class = has_class || (part != name && names.contains(trimmed(part)));
        },
        separator);
    return has_class;
  });
  // Names have more words among them than there are names, and combinations fewer.
  const bool is_likely =
      separator == '|' || separator == ';' || std::ssize(parts) < classes.size() ||
      4 * extensions >= classes.size() ||
      is_among(guess.columns.title(guess.taken[0]), {"labels", "tags", "genres"}) ||
      std::ranges::all_of(parts, [](auto part) { return number_in(part).has_value(); });
  return is_likely ? example : std::string_view();
}

bool has_captions(const LabelGuess& guess) {
  const auto& classes = guess.listing.classes();
  std::int64_t spaces = 0;
  std::int64_t bytes = 0;
  for (const std::string& name : classes) {
    spaces += std::ranges::count(name, ' ');
    bytes += std::ssize(name);
  }
  const bool is_so_titled =
      is_among(guess.columns.title(guess.taken[0]),
               {"caption", "text", "title", "description", "sentence", "prompt", "comment"});
  // Five captions may share an image, but few images a caption.
  const bool are_distinct = 2 * std::int64_t{classes.size()} > guess.listing.labels_size();
  if (is_so_titled) return spaces > 0 || are_distinct;
  const std::int64_t count = classes.size();
  return spaces >= 4 * count || (are_distinct && (spaces >= 2 * count || bytes >= 24 * count));
}

}  // namespace

std::string doubt_about_columns(const LabelGuess& guess) {
  const Columns& columns = guess.columns;
  const auto is_label = [&](std::size_t column) {
    return is_among(columns.title(column), {"label", "labels", "class", "target", "category"});
  };
  const auto is_no_label = [&](std::size_t column) {
    return is_among(columns.title(column), {"split", "fold", "kfold", "set", "subset", "is_valid",
                                            "id", "index", "width", "height", "url"});
  };
  const auto may_be_label = [&](std::size_t column) {
    const bool is_guess_plausible = has_word_among(
        columns.title(guess.taken[0]), {"label", "class", "diagnos", "grade", "breed", "species"});
    return is_label(column) || (!is_guess_plausible && has_repeats(guess.first_rows, column));
  };
  if (guess.taken.empty()) return "";
  if (guess.taken.size() == 1 && is_label(guess.taken[0])) return "";
  const auto other = std::ranges::find_if(guess.ignored, may_be_label);
  const auto own = std::ranges::find_if(guess.taken, is_label);
  if (other != guess.ignored.end() || own != guess.taken.end()) {
    const std::string name = columns.name(own != guess.taken.end() ? *own : *other);
    return fmt::format("{}; if it is column {}, pass label={}", guess_text(guess), name, name);
  }
  const auto& classes = guess.listing.classes();
  const bool has_splits = !classes.empty() && std::ranges::all_of(classes, [](const auto& name) {
    return is_among(name, {"train", "training", "val", "valid", "validation", "test"});
  });
  if (!has_splits && std::ranges::none_of(guess.taken, is_no_label)) return "";
  return fmt::format("{}, which may be no label; name it with label=, or pass label=[]; {}",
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
  if (classes[0].starts_with('[') && classes[0].ends_with(']')) {
    return fmt::format("{}, so {} is a class; if it is a list, pass label={}", guess_text(guess),
                       in_quotes(classes[0]), column);
  }
  if (has_captions(guess)) return doubt(classes[0], "for captions, pass text=" + column);
  for (const char separator : {'|', ';', ',', ' '}) {
    const std::string_view example = combination_in(guess, separator);
    if (example.empty()) continue;
    return doubt(example, fmt::format("if it lists several, pass label_separator='{}'", separator));
  }
  return "";
}

}  // namespace stoker::dataset
