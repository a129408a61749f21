#pragma once

#include <string>

namespace google::protobuf {
class Message;
}

namespace stoker {

bool is_utf8(const std::string& bytes);
/// JSON is text, and a path may be any bytes. Unless they are UTF-8, all but ASCII becomes '?'.
std::string as_text(std::string bytes);
/// Writes every field, under its name in the schema.
std::string to_json(const google::protobuf::Message& message);
/// Ignores unknown fields, so that a newer version's number can still be read.
bool from_json(const std::string& json, google::protobuf::Message& message);

}  // namespace stoker
