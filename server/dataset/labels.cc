#include "server/dataset/labels.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <charconv>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "common/cells.h"
#include "common/fail.h"
#include "common/text.h"
#include "proto/dataset.pb.h"
#include "server/dataset/digest.h"

namespace stoker::dataset {
namespace {

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// As Python, JSON and spreadsheets write them.
std::optional<int> truth_in(std::string_view text) {
  if (text == "True" || text == "true" || text == "TRUE") return 1;
  if (text == "False" || text == "false" || text == "FALSE") return 0;
  return std::nullopt;
}

bool is_accent(char32_t letter) { return letter >= 0x300 && letter < 0x370; }

/// What names have in common that are easily taken for each other. macOS writes an accent apart
/// from its letter, so with `hides_accents`, either spelling becomes a question mark.
std::u32string likeness_of(const std::u32string& name, bool hides_accents) {
  std::u32string likeness;
  for (char32_t letter : name.substr(0, name.find_last_not_of(U". ") + 1)) {
    if (letter == ' ' && likeness.empty()) continue;
    const bool is_full_width = letter > 0xff00 && letter < 0xff5f;
    if (is_full_width) letter -= 0xfee0;
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    if (hides_accents && is_accent(letter) && !likeness.empty()) likeness.pop_back();
    const bool has_accent = (letter >= 0xc0 && letter < 0x370) || letter >> 8 == 0x1e;
    likeness += hides_accents && has_accent ? U'?' : letter;
  }
  return likeness;
}

class LabelParser {
 public:
  LabelParser(const LabelTexts& texts, proto::Listing& listing)
      : texts_(texts), listing_(listing) {}

  void parse() {
    if (texts_.is_multi_hot) return add_tags();
    count_kinds();
    const bool has_classes = !listing_.classes().empty();
    if (has_classes && columns_ != 1) {
      fail<ConfigError>("{} has {} label columns, but classes= needs one", texts_.where(0),
                        columns_);
    }
    if (columns_ == 0) return;
    if (has_classes) return add_classes();
    if (columns_ == 1 && wholes_ == samples_) return add_wholes();
    // A missing value is no name, so the fault is then with what is no number.
    const bool are_values = columns_ > 1 || values_ == samples_ || 2 * numbers_ > filled_ ||
                            (numbers_ > 0 && filled_ < samples_);
    are_values ? add_values() : add_classes();
  }

 private:
  std::optional<std::int64_t> whole_in(std::string_view text) const {
    const auto number = parse_number<std::int64_t>(text);
    if (number || !texts_.may_be_missing) return number;
    return truth_in(text);
  }

  std::optional<double> any_number_in(std::string_view text) const {
    return texts_.may_be_missing || (texts_.may_be_nan && text == "NaN") ? value_in(text)
                                                                         : number_in(text);
  }

  void count_kinds() {
    for_each_entry(texts_.entries, [&](std::string_view text, std::int64_t sample) {
      const std::int64_t columns =
          text.empty() && !texts_.may_be_missing ? 0 : std::ranges::count(text, kItemSeparator) + 1;
      if (sample == 0) columns_ = columns;
      if (columns != columns_) {
        fail<ConfigError>("{} has {} label column(s), but {} has {}", texts_.where(sample), columns,
                          texts_.where(0), columns_);
      }
      ++samples_;
      if (columns != 1) return;
      const bool is_whole = whole_in(text).has_value();
      wholes_ += is_whole ? 1 : 0;
      values_ += is_whole || any_number_in(text) ? 1 : 0;
      numbers_ += (is_whole && !truth_in(text)) || number_in(text) ? 1 : 0;
      filled_ += !is_whole && std::isnan(any_number_in(text).value_or(0)) ? 0 : 1;
    });
    if (samples_ * columns_ > std::numeric_limits<int>::max()) {
      fail<ConfigError>("{}: the labels have over 2^31 numbers; take fewer", texts_.where(0));
    }
  }

  void add_wholes() {
    listing_.mutable_labels()->Reserve(static_cast<int>(samples_));
    for_each_entry(texts_.entries, [&](std::string_view text, std::int64_t /*sample*/) {
      listing_.add_labels(whole_in(text).value_or(0));
    });
  }

  void add_values() {
    listing_.mutable_values()->Reserve(static_cast<int>(samples_ * columns_));
    for_each_entry(texts_.entries, [&](std::string_view text, std::int64_t sample) {
      std::size_t column = 0;
      for_each_item(text, [&](std::string_view cell) {
        const std::optional<double> value = any_number_in(cell);
        if (!value || std::isinf(static_cast<float>(*value))) {
          fail<ConfigError>("{}: {} is not a number{}, {}", texts_.where(sample), in_quotes(cell),
                            texts_.in_column(column),
                            columns_ == 1 ? "as most labels are; if all are names, pass classes=, "
                                            "and if a cell lists several, label_separator="
                                          : "as each of several label columns must be");
        }
        listing_.add_values(static_cast<float>(*value));
        ++column;
      });
    });
  }

  void add_classes() {
    number_classes();
    listing_.mutable_labels()->Reserve(static_cast<int>(samples_));
    for_each_entry(texts_.entries, [&](std::string_view name, std::int64_t sample) {
      if (name.empty()) {
        fail<ConfigError>("{}: the label is empty{}; name its class, or remove the row",
                          texts_.where(sample), texts_.in_column(0));
      }
      listing_.add_labels(class_of(name, sample));
    });
  }

  void add_tags() {
    number_classes();
    if (listing_.classes().empty()) return;
    std::string& tags = *listing_.mutable_tags();
    for_each_entry(texts_.entries, [&](std::string_view text, std::int64_t sample) {
      for_each_item(text, [&](std::string_view name) {
        if (!name.empty()) tags.append(std::to_string(class_of(name, sample))).push_back(' ');
      });
      tags.push_back('\0');
    });
  }

  void number_classes() {
    if (listing_.classes().empty()) {
      for (const std::string_view name : sorted_names()) listing_.add_classes(std::string(name));
    }
    for (const std::string& name : listing_.classes()) {
      if (!classes_.emplace(name, classes_.size()).second) {
        fail<ConfigError>("classes has {} twice", in_quotes(name));
      }
    }
    // JSON and frames give True as 1.
    for (const std::string& name : listing_.classes()) {
      const auto truth = texts_.may_be_missing ? truth_in(name) : std::nullopt;
      if (truth) classes_.emplace(truth == 1 ? "1" : "0", classes_.at(name));
    }
  }

  std::vector<std::string_view> sorted_names() const {
    std::unordered_set<std::string_view> distinct;
    for_each_entry(texts_.entries, [&](std::string_view text, std::int64_t /*sample*/) {
      for_each_item(text, [&](std::string_view name) { distinct.insert(name); });
    });
    distinct.erase("");
    std::vector names(distinct.begin(), distinct.end());
    std::ranges::sort(names);
    const auto is_number = [](std::string_view name) { return number_in(name).has_value(); };
    if (texts_.is_multi_hot && std::ranges::all_of(names, is_number)) {
      std::ranges::sort(names, {},
                        [](std::string_view name) { return std::pair(number_in(name), name); });
    }
    return names;
  }

  std::int64_t class_of(std::string_view name, std::int64_t sample) const {
    const auto found = classes_.find(name);
    if (found != classes_.end()) return found->second;
    fail<ConfigError>("{}: {} is not among the classes{}", texts_.where(sample), in_quotes(name),
                      texts_.in_column(0));
  }

  const LabelTexts& texts_;
  proto::Listing& listing_;
  std::int64_t samples_ = 0;
  std::int64_t columns_ = 0;
  /// Of labels with one column: so many are whole, can be a float, have digits, are not missing.
  std::int64_t wholes_ = 0;
  std::int64_t values_ = 0;
  std::int64_t numbers_ = 0;
  std::int64_t filled_ = 0;
  std::unordered_map<std::string_view, std::int64_t> classes_;
};

}  // namespace

std::optional<double> number_in(std::string_view text) {
  const auto number = parse_number<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<double> value_in(std::string_view text) {
  if (const auto number = number_in(text)) return number;
  // As pandas, NumPy, R and Excel write it.
  for (const std::string_view missing : {"", "NaN", "nan", "NA", "<NA>", "N/A", "#N/A"}) {
    if (text == missing) return std::numeric_limits<double>::quiet_NaN();
  }
  return truth_in(text);
}

void parse_labels(const LabelTexts& texts, proto::Listing& listing) {
  LabelParser(texts, listing).parse();
}

void warn_of_lookalikes(const proto::Listing& listing, std::vector<std::string>& warnings) {
  const auto& classes = listing.classes();
  if (const auto odd = std::ranges::find_if(classes, has_invisible); odd != classes.end()) {
    warnings.push_back(fmt::format(
        "the class {} has a no-break space or another character that does not show, and is a "
        "class of its own; if that is meant, pass classes=",
        in_quotes(*odd)));
  }
  for (const bool hides_accents : {false, true}) {
    std::unordered_map<std::u32string, std::pair<std::string_view, bool>> seen;
    for (const std::string& name : classes) {
      const std::u32string letters = boost::locale::conv::utf_to_utf<char32_t>(name);
      const bool has_loose_accent = std::ranges::any_of(letters, is_accent);
      const auto [other, is_new] =
          seen.try_emplace(likeness_of(letters, hides_accents), name, has_loose_accent);
      if (is_new || (hides_accents && other->second.second == has_loose_accent)) continue;
      warnings.push_back(fmt::format("{} and {} are two classes; if that is meant, pass classes=",
                                     in_quotes(other->second.first), in_quotes(name)));
      return;
    }
  }
}

std::vector<Field> label_fields(const ListedSamples& samples) {
  if (!samples.listing().labels().empty()) return {{"label"}};
  if (samples.columns() == 0) return {};
  const bool is_scalar = samples.columns() == 1 && !samples.is_multi_hot();
  return {{"label", DType::kFloat32, std::vector(is_scalar ? 0 : 1, samples.columns())}};
}

Record label_record(const ListedSamples& samples, std::int64_t sample) {
  const auto& labels = samples.listing().labels();
  if (!labels.empty()) return labelled(labels[static_cast<int>(sample)]);
  const std::vector<float> values = samples.values(sample);
  if (values.empty()) return {};
  return {.fields = {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)}};
}

std::uint64_t fingerprint_of(const proto::Listing& listing, std::uint64_t seed) {
  for (const std::string& name : listing.classes()) seed = digest_of(seed, name);
  seed = digest_of(seed, listing.paths(), listing.labels(), listing.values());
  // Resume states have fingerprints without these, and without the masks of a folder.
  for (const std::string* more : {&listing.captions(), &listing.tags()}) {
    if (!more->empty()) seed = digest_of(seed, *more);
  }
  if (listing.mask_root().empty() && !listing.mask_paths().empty()) {
    seed = digest_of(seed, listing.mask_paths());
  }
  return seed | 1;
}

}  // namespace stoker::dataset
