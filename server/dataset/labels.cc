#include "server/dataset/labels.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <charconv>
#include <cmath>
#include <set>
#include <unordered_map>

#include "common/fail.h"
#include "proto/dataset.pb.h"
#include "server/dataset/digest.h"

namespace stoker::dataset {
namespace {

using Texts = std::span<const char* const>;
using Where = std::function<std::string(std::int64_t)>;

template <class Number>
std::optional<Number> parse(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::int64_t columns_in(std::string_view text) {
  return text.empty() ? 0 : std::ranges::count(text, kCellSeparator) + 1;
}

void number_classes(Texts texts, const Where& where, proto::Listing& listing) {
  if (listing.classes().empty()) {
    for (const auto name : std::set<std::string_view>(texts.begin(), texts.end())) {
      listing.add_classes(std::string(name));
    }
  }
  std::unordered_map<std::string_view, std::int64_t> numbers;
  for (const std::string& name : listing.classes()) {
    if (!numbers.emplace(name, numbers.size()).second) {
      fail<ConfigError>("classes has '{}' twice", name);
    }
  }
  for (const char* const& text : texts) {
    const auto found = numbers.find(text);
    if (found == numbers.end()) {
      fail<ConfigError>("{}: '{}' is not among the classes", where(&text - texts.data()), text);
    }
    listing.add_labels(found->second);
  }
}

void parse_values(Texts texts, const Where& where, proto::Listing& listing) {
  for (const char* const& text : texts) {
    const std::string_view row = text;
    for (std::size_t at = 0; at <= row.size();) {
      const std::string_view cell = row.substr(at, row.find(kCellSeparator, at) - at);
      const std::optional<double> value = number_in(cell);
      if (!value || !std::isfinite(static_cast<float>(*value))) {
        fail<ConfigError>("{}: '{}' is not a number, {}", where(&text - texts.data()), cell,
                          cell == row ? "as most labels are; if all are names, pass classes="
                                      : "as each of several label columns must be");
      }
      listing.add_values(static_cast<float>(*value));
      at += cell.size() + 1;
    }
  }
}

}  // namespace

std::optional<double> number_in(std::string_view text) {
  const auto number = parse<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

void parse_labels(Texts texts, const Where& where, proto::Listing& listing) {
  const std::int64_t columns = columns_in(texts.front());
  for (const char* const& text : texts) {
    if (columns_in(text) == columns) continue;
    fail<ConfigError>("{} has {} label column(s), but {} has {}", where(&text - texts.data()),
                      columns_in(text), where(0), columns);
  }
  if (!listing.classes().empty() && columns != 1) {
    fail<ConfigError>("{} has {} label columns, but classes= needs one", where(0), columns);
  }
  if (columns == 0) return;
  const auto is_number = [](const char* text) { return number_in(text).has_value(); };
  const auto is_whole = [](const char* text) { return parse<std::int64_t>(text).has_value(); };
  if (listing.classes().empty() && std::ranges::all_of(texts, is_whole)) {
    for (const char* text : texts) listing.add_labels(parse<std::int64_t>(text).value_or(0));
  } else if (listing.classes().empty() &&
             (columns > 1 || 2 * std::ranges::count_if(texts, is_number) > std::ssize(texts))) {
    parse_values(texts, where, listing);
  } else {
    number_classes(texts, where, listing);
  }
}

void warn_of_lookalikes(const proto::Listing& listing, std::vector<std::string>& warnings) {
  std::unordered_map<std::string, std::string_view> spellings;
  for (const std::string& name : listing.classes()) {
    const auto [other, is_new] = spellings.emplace(
        boost::algorithm::to_lower_copy(name.substr(0, name.find_last_not_of('.') + 1)), name);
    if (is_new) continue;
    warnings.push_back(fmt::format(
        "'{}' and '{}' are two classes; if that is meant, pass classes=", other->second, name));
    return;
  }
}

std::vector<Field> label_fields(const proto::Listing& listing, std::int64_t samples) {
  if (listing.labels_size() == samples) return {{"label"}};
  if (!listing.labels().empty() || listing.values_size() % samples != 0) {
    fail<ConfigError>("the labels do not fit the {} samples", samples);
  }
  const std::int64_t columns = listing.values_size() / samples;
  if (columns == 0) return {};
  return {{"label", DType::kFloat32, std::vector(columns == 1 ? 0 : 1, columns)}};
}

Record label_record(const proto::Listing& listing, std::int64_t samples, std::int64_t sample) {
  if (!listing.labels().empty()) return labelled(listing.labels(static_cast<int>(sample)));
  if (listing.values().empty()) return {};
  const std::int64_t columns = listing.values_size() / samples;
  return {.fields = {reinterpret_cast<const char*>(listing.values().data() + sample * columns),
                     columns * sizeof(float)}};
}

std::uint64_t fingerprint_of(const proto::Listing& listing, std::uint64_t seed) {
  for (const std::string& name : listing.classes()) seed = digest_of(seed, name);
  return digest_of(seed, listing.paths(), listing.labels(), listing.values()) | 1;
}

}  // namespace stoker::dataset
