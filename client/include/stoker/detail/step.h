#pragma once
// How transforms and datasets describe themselves to the library, which turns that into the
// messages of proto/transform.proto and dataset.proto. Not part of the public interface.

#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace stoker::detail {

/// The value of one field of a message. Without numbers or texts, the field stays unset.
struct Field {
  template <class Value>
  Field(std::string name, const Value& value) : name(std::move(name)) {
    add(value);
  }

  /// Dots lead into nested messages, and the empty name is the message itself. Numbers for a whole
  /// message, such as a Size, go to its first fields, and repeat if there are fewer.
  std::string name;
  std::vector<double> numbers;
  std::vector<std::string> texts;

 private:
  template <class Value>
  void add(const Value& value) {
    if constexpr (std::is_arithmetic_v<Value> || std::is_enum_v<Value>) {
      numbers.push_back(static_cast<double>(value));
    } else if constexpr (std::is_convertible_v<Value, std::string>) {
      texts.push_back(value);
    } else if constexpr (requires { value.has_value(); }) {
      if (value) add(*value);
    } else if constexpr (requires { value.begin(); }) {
      for (const auto& element : value) add(element);
    } else {
      const auto& [first, second] = value;
      add(first);
      add(second);
    }
  }
};

/// One transform.
struct Step {
  /// For errors.
  std::string name;
  /// A field of the Transform message. Or "to_dtype" or "normalize", whose fields are those of
  /// Finish, or "sequence" or "views".
  std::string kind;
  std::vector<Field> fields = {};
  /// Set if it is applied only with that probability.
  std::optional<double> p = std::nullopt;
  /// The transforms within it.
  std::vector<std::vector<Step>> branches = {};
};

}  // namespace stoker::detail
