#pragma once
// Messages by reflection, so that the library need not know each kind of transform and dataset.

#include <span>
#include <string>
#include <vector>

#include "stoker/detail/step.h"

namespace google::protobuf {
class Message;
}

namespace stoker {

/// Both throw ConfigError.
void fill_message(std::span<const detail::Field> fields, google::protobuf::Message& message);
/// Fills in the nested message of that name.
void fill_kind(const std::string& kind, std::span<const detail::Field> fields,
               google::protobuf::Message& message);

/// The first value of each field that has text, in nested messages too.
std::vector<std::string> first_texts_of(const google::protobuf::Message& message);

}  // namespace stoker
