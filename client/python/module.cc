#include <unistd.h>

#include "client/python/bindings.h"
#include "client/src/connection/host_program.h"
#include "common/fail.h"

namespace stoker::python {
namespace {

void take_gil_back(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    // An exiting Python cancels its daemon threads here, and unwinding them would abort it.
    while (true) pause();
  }
}

void block(const std::function<void()>& call) {
  PyThreadState* thread = PyEval_SaveThread();
  std::exception_ptr error;
  try {
    call();
  } catch (...) {
    error = std::current_exception();
  }
  take_gil_back(thread);
  if (error) std::rethrow_exception(error);
  if (PyErr_CheckSignals() != 0) nb::raise_python_error();
}

void warn(const std::string& message) {
  nb::module_::import_("stoker._errors").attr("warn")(decode_path(shortened(message)));
}

std::string program() {
  return std::string(bytes_in(nb::module_::import_("stoker._errors").attr("script_name")()));
}

void raise(const char* kind, const Error& error) {
  PyErr_SetObject(nb::module_::import_("stoker._errors").attr(kind).ptr(),
                  decode_path(error.what()).ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ConfigError& error) {
    raise("ConfigError", error);
  } catch (const SampleError& error) {
    raise("SampleError", error);
  } catch (const Error& error) {
    raise("ServiceError", error);
  }
}

}  // namespace
}  // namespace stoker::python

NB_MODULE(_core, module) {
  namespace python = stoker::python;
  // A script may well end with loaders and batches still alive.
  nanobind::set_leak_warnings(false);
  stoker::hooks() = {python::block, python::warn, python::program};
  nanobind::register_exception_translator(python::translate);
  module.def("shortened", [](const nanobind::bytes& text) {
    const std::string brief = stoker::shortened({text.c_str(), text.size()});
    return nanobind::bytes(brief.data(), brief.size());
  });
  python::bind_array(module);
  python::bind_dataset(module);
  python::bind_loader(module);
  python::bind_recording(module);
  python::bind_table(module);
}
