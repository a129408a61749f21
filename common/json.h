#pragma once

#include <string>

namespace google::protobuf {
class Message;
}

namespace stoker {

/// Writes every field, under its name in the schema.
std::string to_json(const google::protobuf::Message& message);
/// Ignores unknown fields, so that a newer version's number can still be read.
bool from_json(const std::string& json, google::protobuf::Message& message);

}  // namespace stoker
