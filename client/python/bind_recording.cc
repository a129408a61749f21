#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <array>

#include "client/python/jpeg_header.h"
#include "client/python/programs.h"
#include "client/src/connection/discovery.h"
#include "client/src/connection/render_client.h"

namespace stoker::python {
namespace {

using namespace nb::literals;

std::optional<JpegHeader> header_in_file(int descriptor) {
  std::array<char, 4096> window;
  std::size_t begin = 0;
  std::size_t end = 0;
  const auto read_at = [&](std::size_t offset_bytes, std::size_t size_bytes) {
    if (offset_bytes + size_bytes > end) {
      const auto offset = static_cast<off_t>(begin = offset_bytes);
      end = begin + std::max<ssize_t>(pread(descriptor, window.data(), window.size(), offset), 0);
    }
    return std::string_view(window.data() + (offset_bytes - begin), end - offset_bytes);
  };
  std::optional<JpegHeader> header;
  hooks().block([&] { header = read_plain_jpeg_header(read_at); });
  return header;
}

std::optional<JpegHeader> header_in_bytes(std::string_view file) {
  return read_plain_jpeg_header([&](std::size_t offset_bytes, std::size_t /*size_bytes*/) {
    return file.substr(std::min(offset_bytes, file.size()));
  });
}

/// `file` is its bytes or its descriptor.
nb::object jpeg_header(nb::handle file) {
  const auto header = nb::isinstance<nb::bytes>(file) ? header_in_bytes(bytes_in(file))
                                                      : header_in_file(nb::cast<int>(file));
  if (!header) return nb::none();
  return nb::make_tuple(header->width, header->height, header->channels, header->has_tags);
}

/// From what Engine.daemon() gives.
DaemonAddress to_address(const nb::tuple& daemon) {
  return {std::string(bytes_in(daemon[0])), nb::cast<int>(daemon[1]), nb::cast<bool>(daemon[2])};
}

nb::object render(RenderClient& client, const nb::list& programs, const nb::list& arrays,
                  const nb::list& tables) {
  const auto result = client.render(to_programs(programs, arrays, tables));
  if (!result) return nb::none();
  nb::list rendered;
  for (const Array& array : result->arrays) rendered.append(SharedArray{array});
  return nb::make_tuple(rendered, result->failed, result->daemon_seconds);
}

}  // namespace

void bind_recording(nb::module_& module) {
  module.def("jpeg_header", jpeg_header);
  module.def("serialize_programs",
             [](const nb::list& programs, const nb::list& arrays, const nb::list& tables) {
               return to_bytes(to_programs(programs, arrays, tables));
             });
  module.def("use_parents_daemon", [](const nb::tuple& daemon, int cache) {
    parent_loader() = {to_address(daemon), static_cast<proto::CacheLevel>(cache)};
  });
  nb::class_<RenderClient>(module, "RenderClient")
      .def(
          "__init__",
          [](RenderClient* self, const nb::tuple& daemon, int cache, std::int64_t dataset_size,
             std::optional<double> timeout) {
            proto::Render request;
            request.set_cache(static_cast<proto::CacheLevel>(cache));
            request.set_dataset_size(dataset_size);
            const auto limit = timeout ? std::optional(Seconds(*timeout)) : std::nullopt;
            new (self) RenderClient(to_address(daemon), request, Timeouts::from(limit).connect);
          },
          "daemon"_a, "cache"_a, "dataset_size"_a, "timeout"_a.none())
      .def("render", render);
}

}  // namespace stoker::python
