#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "client/python/bindings.h"
#include "client/python/dlpack.h"

namespace stoker::python {
namespace {

using namespace nb::literals;
using Pair = std::pair<int, int>;

Pair device_of(const SharedArray& shared) {
  return shared.device < 0 ? Pair(dlpack::kCpu, 0) : Pair(dlpack::kCuda, shared.device);
}

dlpack::TypeCode type_code(DType dtype) {
  const std::string_view name = dtype_name(dtype);
  if (name.starts_with("uint")) return dlpack::kUnsigned;
  if (name.starts_with("int")) return dlpack::kInt;
  if (name.starts_with("complex")) return dlpack::kComplex;
  if (dtype == DType::kBool) return dlpack::kBool;
  return dtype == DType::kBfloat16 ? dlpack::kBfloat : dlpack::kFloat;
}

/// The deleter touches nothing of Python's: it may run without the GIL, or after Python's exit.
template <class Managed>
nb::object make_capsule(const SharedArray& shared) {
  auto* array = new Array(shared.array);
  const auto [device_type, device_id] = device_of(shared);
  auto* managed = new Managed;
  managed->context = array;
  managed->deleter = [](Managed* self) {
    delete static_cast<Array*>(self->context);
    delete self;
  };
  managed->tensor = {.data = array->data.get(),
                     .device_type = static_cast<dlpack::DeviceType>(device_type),
                     .device_id = device_id,
                     .dimensions = static_cast<std::int32_t>(array->shape.size()),
                     .code = type_code(array->dtype),
                     .bits = static_cast<std::uint8_t>(8 * element_bytes(array->dtype)),
                     .shape = array->shape.data(),
                     .strides = array->strides.data()};
  return nb::steal(PyCapsule_New(managed, Managed::kCapsuleName, [](PyObject* capsule) {
    // A consumer renames the capsule, and owns the tensor from then on.
    if (PyCapsule_IsValid(capsule, Managed::kCapsuleName) == 0) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kCapsuleName));
    unused->deleter(unused);
  }));
}

nb::object export_array(const SharedArray& shared, std::optional<std::intptr_t> stream,
                        std::optional<Pair> max_version, std::optional<Pair> device,
                        std::optional<bool> copy) {
  if (copy == true || device.value_or(device_of(shared)) != device_of(shared)) {
    throw nb::buffer_error("Stoker shares an array where it is; copy it after from_dlpack()");
  }
  // DLPack's numbers for the legacy and per-thread streams are CUDA's own handles.
  constexpr std::intptr_t kLegacy = 1;
  constexpr std::intptr_t kNoWait = -1;
  if (shared.order_before && stream != kNoWait) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    shared.order_before(reinterpret_cast<StreamHandle>(stream.value_or(kLegacy)));
  }
  return max_version && max_version->first >= 1 ? make_capsule<dlpack::Versioned>(shared)
                                                : make_capsule<dlpack::Legacy>(shared);
}

}  // namespace

void bind_array(nb::module_& module) {
  nb::list names;
  for (int dtype = 0; dtype <= static_cast<int>(DType::kComplex128); ++dtype) {
    names.append(dtype_name(static_cast<DType>(dtype)));
  }
  module.attr("DTYPES") = nb::tuple(names);
  nb::class_<SharedArray>(module, "Array")
      .def_prop_ro("shape",
                   [](const SharedArray& self) { return nb::tuple(nb::cast(self.array.shape)); })
      .def_prop_ro("dtype", [](const SharedArray& self) { return dtype_name(self.array.dtype); })
      .def_prop_ro("_strides", [](const SharedArray& self) { return self.array.strides; })
      .def_prop_ro("_address",
                   [](const SharedArray& self) {
                     return reinterpret_cast<std::uintptr_t>(self.array.data.get());
                   })
      .def("__dlpack_device__", device_of)
      .def("__dlpack__", export_array, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none());
}

}  // namespace stoker::python
