#include "common/json.h"

#include <google/protobuf/util/json_util.h>

#include "common/fail.h"

namespace stoker {

namespace util = google::protobuf::util;

std::string to_json(const google::protobuf::Message& message) {
  util::JsonPrintOptions options;
#if GOOGLE_PROTOBUF_VERSION < 5026000
  options.always_print_primitive_fields = true;
#else
  options.always_print_fields_with_no_presence = true;
#endif
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = util::MessageToJsonString(message, &json, options);
  if (!status.ok()) fail<ServiceError>("cannot write JSON: {}", status.ToString());
  return json;
}

bool from_json(const std::string& json, google::protobuf::Message& message) {
  util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  return util::JsonStringToMessage(json, &message, options).ok();
}

}  // namespace stoker
