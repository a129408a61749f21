#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <xxhash.h>

#include "client/python/bindings.h"
#include "client/src/description/dataset_state.h"
#include "client/src/description/paths.h"
#include "common/samples.h"

namespace stoker::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;
using Names = std::vector<std::string>;
using Mode = std::pair<std::string, bool>;
template <class Element>
using Vector = nb::ndarray<const Element, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// Opens the constructors that only subclasses have.
struct AnyDataset : Dataset {
  template <class... Arguments>
  explicit AnyDataset(const Arguments&... arguments) : Dataset(arguments...) {}
};

Decoding decoding(const Mode& mode) { return {mode.first, mode.second}; }

void assign(nb::handle numbers, google::protobuf::RepeatedField<std::int64_t>* out) {
  const auto vector = nb::cast<Vector<std::int64_t>>(numbers);
  out->Assign(vector.data(), vector.data() + vector.size());
}

/// A part is a Dataset, (root, paths, labels), or (tensors, has_images).
void add_part(nb::handle part, proto::Content::Part& out) {
  if (nb::isinstance<Dataset>(part)) {
    DatasetState& state = *DatasetState::of(nb::cast<const Dataset&>(part));
    *out.mutable_stored()->mutable_dataset() = state.source().dataset();
    out.mutable_stored()->set_fingerprint(state.description()->fingerprint());
  } else if (nb::len(part) == 3) {
    out.mutable_files()->set_root(std::string(bytes_in(part[0])));
    out.mutable_files()->set_paths(std::string(bytes_in(part[1])));
    assign(part[2], out.mutable_files()->mutable_labels());
  } else {
    out.mutable_tensors()->set_has_images(nb::cast<bool>(part[1]));
    for (const nb::handle given : part[0]) {
      proto::Content::Tensor& tensor = *out.mutable_tensors()->add_tensors();
      tensor.set_dtype(static_cast<proto::DType>(nb::cast<int>(given[0])));
      for (const nb::handle extent : given[1]) tensor.add_shape(nb::cast<std::int64_t>(extent));
      const auto data = nb::cast<Vector<std::uint8_t>>(given[2]);
      tensor.set_data(data.data(), data.size());
    }
  }
}

Dataset stored(const std::string& kind, const nb::dict& fields, const Mode& mode, int mask_fill) {
  return AnyDataset(kind, to_fields(fields), transforms::Compose(), decoding(mode), mask_fill);
}

Dataset inline_dataset(nb::handle name, const nb::list& parts, nb::handle chosen, const Mode& mode,
                       int mask_fill) {
  proto::Pipeline source = source_with(decoding(mode), mask_fill);
  auto content = std::make_shared<proto::Content>();
  for (const nb::handle part : parts) add_part(part, *content->add_parts());
  assign(chosen, content->mutable_chosen());
  const std::string whole = content->SerializeAsString();
  source.mutable_dataset()->mutable_given()->set_name(std::string(bytes_in(name)));
  source.mutable_dataset()->mutable_given()->set_digest(XXH3_64bits(whole.data(), whole.size()));
  for (int i = 0; i < content->parts_size(); ++i) {
    if (!content->parts(i).has_stored()) continue;
    if (const auto snapshot = DatasetState::of(nb::cast<const Dataset&>(parts[i]))->snapshot()) {
      *content->mutable_parts(i)->mutable_stored()->mutable_snapshot() = *snapshot;
    }
  }
  return AnyDataset(std::make_shared<DatasetState>(source, Steps(), std::move(content)));
}

Dataset in_python(std::int64_t size, nb::handle step) {
  proto::Pipeline source;
  source.mutable_dataset()->mutable_python()->set_size(size);
  source.mutable_dataset()->mutable_python()->set_step(std::string(bytes_in(step)));
  return AnyDataset(std::make_shared<DatasetState>(source));
}

nb::list texts(const Names& names) {
  nb::list list;
  for (const std::string& name : names) list.append(decode_path(name));
  return list;
}

/// Labels, or floats with all their columns in one run.
nb::object targets_of(const Dataset& dataset) {
  const auto description = DatasetState::of(dataset)->description(true);
  const auto& values = description->listing().values();
  return values.empty() ? nb::cast(dataset.targets())
                        : nb::cast(std::vector(values.begin(), values.end()));
}

}  // namespace

void bind_dataset(nb::module_& module) {
  module.attr("IMAGE_EXTENSIONS") =
      nb::tuple(texts({kImageExtensions.begin(), kImageExtensions.end()}));
  module.attr("MAX_STAND_IN_SEARCH") = kMaxStandInSearch;
  module.def("digest", [](const Vector<std::uint8_t>& bytes) {
    return XXH3_64bits(bytes.data(), bytes.size());
  });
  module.def("python_fingerprint", python_fingerprint);
  module.def("existing", [](const Path& path) { return decode_path(existing(path)); });
  module.def("matching", [](const Paths& patterns) { return texts(matching(patterns)); });
  nb::class_<Dataset>(module, "Dataset")
      .def_static("stored", stored)
      .def_static("inline", inline_dataset)
      .def_static("in_python", in_python)
      .def("size", &Dataset::size)
      .def("classes", [](const Dataset& self) { return texts(self.classes()); })
      .def("paths",
           [](const Dataset& self) {
             return texts(paths_in(DatasetState::of(self)->description(true)->listing()));
           })
      .def("targets", targets_of)
      .def("at",
           [](const Dataset& self, std::int64_t index, std::uint64_t seed) {
             const Batch batch = self.at(index, seed);
             nb::dict arrays;
             for (const Array& array : batch.arrays)
               arrays[array.name.c_str()] = SharedArray{array};
             return nb::make_tuple(arrays, decode_captions(batch));
           })
      .def(
          "fetch_as",
          [](const Dataset& self, const std::optional<std::string>& service, int cache) {
            DatasetState::of(self)->fetch_as(service, static_cast<proto::CacheLevel>(cache));
          },
          "service"_a.none(), "cache"_a)
      .def("set_transforms", [](const Dataset& self, const nb::list& parts) {
        std::vector<Steps> sequences;
        for (const nb::handle steps : parts) sequences.push_back(to_steps(steps));
        DatasetState::of(self)->set_transforms(std::move(sequences));
      });
}

}  // namespace stoker::python
