#pragma once

#include <google/protobuf/text_format.h>

#include <stdexcept>
#include <string>

namespace stoker {

template <class Message>
Message parsed(const std::string& text) {
  Message message;
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) {
    throw std::invalid_argument("the test's message does not parse: " + text);
  }
  return message;
}

}  // namespace stoker
