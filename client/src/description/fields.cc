#include "client/src/description/fields.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include "common/fail.h"

namespace stoker {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

const FieldDescriptor* field_named(const std::string& name, const Message& message) {
  const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
  if (field == nullptr) {
    fail<ConfigError>("{} has no field '{}'; use the headers that came with this library",
                      std::string(message.GetTypeName()), name);
  }
  return field;
}

void put_number(double number, const FieldDescriptor* field, Message& message) {
  const auto put = [&](auto set, auto add, auto value) {
    (message.GetReflection()->*(field->is_repeated() ? add : set))(&message, field, value);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return put(&Reflection::SetDouble, &Reflection::AddDouble, number);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return put(&Reflection::SetFloat, &Reflection::AddFloat, static_cast<float>(number));
    case FieldDescriptor::CPPTYPE_BOOL:
      return put(&Reflection::SetBool, &Reflection::AddBool, number != 0);
    case FieldDescriptor::CPPTYPE_ENUM:
      return put(&Reflection::SetEnumValue, &Reflection::AddEnumValue, static_cast<int>(number));
    case FieldDescriptor::CPPTYPE_INT64:
      return put(&Reflection::SetInt64, &Reflection::AddInt64, static_cast<std::int64_t>(number));
    default:
      return put(&Reflection::SetInt32, &Reflection::AddInt32, static_cast<int>(number));
  }
}

void put_in_order(const std::vector<double>& numbers, Message& message) {
  const auto* fields = message.GetDescriptor();
  int count = 1;
  while (count < fields->field_count() &&
         fields->field(count)->type() == fields->field(0)->type()) {
    ++count;
  }
  if (numbers.empty() || count % numbers.size() != 0) {
    fail<ConfigError>("{} has {} values, not {}", count == 4 ? "padding" : "a pair", numbers.size(),
                      count == 4 ? "1, 2 or 4" : "1 or 2");
  }
  for (int i = 0; i < count; ++i)
    put_number(numbers[i % numbers.size()], fields->field(i), message);
}

void put_field(const std::string& path, const detail::Field& value, Message& message) {
  if (path.empty()) return put_in_order(value.numbers, message);
  const std::size_t dot = std::min(path.find('.'), path.size());
  const FieldDescriptor* field = field_named(path.substr(0, dot), message);
  const Reflection& access = *message.GetReflection();
  if (field->message_type() != nullptr) {
    return put_field(path.substr(std::min(dot + 1, path.size())), value,
                     *access.MutableMessage(&message, field));
  }
  for (const double number : value.numbers) put_number(number, field, message);
  for (const std::string& text : value.texts) {
    field->is_repeated() ? access.AddString(&message, field, text)
                         : access.SetString(&message, field, text);
  }
}

}  // namespace

void fill_message(std::span<const detail::Field> fields, Message& message) {
  for (const detail::Field& field : fields) {
    if (!field.numbers.empty() || !field.texts.empty()) put_field(field.name, field, message);
  }
}

void fill_kind(const std::string& kind, std::span<const detail::Field> fields, Message& message) {
  fill_message(fields,
               *message.GetReflection()->MutableMessage(&message, field_named(kind, message)));
}

std::vector<std::string> first_texts_of(const Message& message) {
  const Reflection& access = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  std::vector<std::string> texts;
  for (const FieldDescriptor* field : fields) {
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      texts.push_back(field->is_repeated() ? access.GetRepeatedString(message, field, 0)
                                           : access.GetString(message, field));
    } else if (field->message_type() != nullptr && !field->is_repeated()) {
      const std::vector<std::string> nested = first_texts_of(access.GetMessage(message, field));
      texts.insert(texts.end(), nested.begin(), nested.end());
    }
  }
  return texts;
}

}  // namespace stoker
