#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <string_view>

#include "stoker/batch.h"
#include "stoker/transforms.h"

namespace stoker::python {

namespace nb = nanobind;

void bind_array(nb::module_& module);
void bind_dataset(nb::module_& module);
void bind_loader(nb::module_& module);
void bind_recording(nb::module_& module);
void bind_table(nb::module_& module);

/// An array that other libraries take through DLPack.
struct SharedArray {
  Array array;
  int device = -1;
  std::function<void(StreamHandle)> order_before;
};

/// From a dict, and from lists of stoker.transforms' Step and Mixing.
std::vector<detail::Field> to_fields(nb::handle fields);
std::vector<detail::Step> to_steps(nb::handle steps);
std::vector<transforms::Mixer> to_mixers(nb::handle steps);

inline std::string_view bytes_in(nb::handle bytes) {
  const auto checked = nb::cast<nb::bytes>(bytes);
  return {checked.c_str(), checked.size()};
}

/// For paths and messages that quote them, which need not be UTF-8.
inline nb::str decode_path(std::string_view bytes) {
  PyObject* text = PyUnicode_DecodeFSDefaultAndSize(bytes.data(), std::ssize(bytes));
  if (text == nullptr) nb::raise_python_error();
  return nb::steal<nb::str>(text);
}

/// Serializes a protobuf message.
template <class Message>
nb::bytes to_bytes(const Message& message) {
  const auto size_bytes = static_cast<int>(message.ByteSizeLong());
  PyObject* bytes = PyBytes_FromStringAndSize(nullptr, size_bytes);
  if (bytes == nullptr) nb::raise_python_error();
  message.SerializeWithCachedSizesToArray(reinterpret_cast<std::uint8_t*>(PyBytes_AsString(bytes)));
  return nb::steal<nb::bytes>(bytes);
}

inline nb::object decode_caption(std::string_view caption) {
  return nb::bytes(caption.data(), caption.size()).attr("decode")("utf-8", "replace");
}

inline nb::tuple decode_captions(const Batch& batch) {
  nb::list captions;
  for (const std::string& caption : batch.captions) captions.append(decode_caption(caption));
  return nb::tuple(captions);
}

}  // namespace stoker::python
