#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <xxhash.h>

#include "client/python/bindings.h"
#include "client/src/description/dataset_state.h"
#include "client/src/description/fields.h"
#include "client/src/description/paths.h"
#include "common/location.h"
#include "common/mixture.h"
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

/// `table` is what a TableWriter gave, or None.
Dataset stored(const std::string& kind, const nb::dict& fields, const Mode& mode, int mask_fill,
               const std::optional<nb::bytes>& table) {
  proto::Pipeline source = source_with(decoding(mode), mask_fill);
  fill_kind(kind, to_fields(fields), *source.mutable_dataset());
  DatasetState::Held held;
  if (table) held.content = adopt_table(bytes_in(*table), *source.mutable_dataset());
  return AnyDataset(std::make_shared<DatasetState>(source, Steps(), std::move(held)));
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
    DatasetState::of(nb::cast<const Dataset&>(parts[i]))
        ->add_copy(*content->mutable_parts(i)->mutable_stored());
  }
  return AnyDataset(std::make_shared<DatasetState>(source, Steps(), DatasetState::Held{content}));
}

Dataset in_python(std::int64_t size, nb::handle step, const proto::Mixture* mixture) {
  proto::Pipeline source;
  if (mixture != nullptr) *source.mutable_dataset()->mutable_python()->mutable_mixture() = *mixture;
  source.mutable_dataset()->mutable_python()->set_size(size);
  source.mutable_dataset()->mutable_python()->set_step(std::string(bytes_in(step)));
  return AnyDataset(std::make_shared<DatasetState>(source));
}

nb::list texts(const Names& names) {
  nb::list list;
  for (const std::string& name : names) list.append(decode_path(name));
  return list;
}

/// An int, a float, a list of floats, or None.
nb::object label_of(const ListedSamples& samples, std::int64_t sample) {
  const auto& labels = samples.listing().labels();
  if (!labels.empty()) return nb::cast(labels[static_cast<int>(sample)]);
  const std::vector<float> values = samples.values(sample);
  if (values.empty()) return nb::none();
  return values.size() == 1 && !samples.is_multi_hot() ? nb::cast(values[0]) : nb::cast(values);
}

nb::list targets_of(const Dataset& dataset) {
  const auto samples = DatasetState::of(dataset)->samples();
  nb::list targets;
  if (label_of(*samples, 0).is_none()) return targets;
  for (std::int64_t sample = 0; sample < samples->size(); ++sample)
    targets.append(label_of(*samples, sample));
  return targets;
}

/// Its path, its label and its caption.
nb::tuple sample_of(const Dataset& dataset, std::int64_t sample) {
  const auto samples = DatasetState::of(dataset)->samples();
  if (sample < 0 || sample >= samples->size() || !samples->has_paths()) throw nb::index_error();
  return nb::make_tuple(
      decode_path(samples->path(sample)), label_of(*samples, sample),
      samples->has_captions() ? decode_caption(samples->caption(sample)) : nb::none());
}

void bind_mixture(nb::module_& module) {
  using Length = std::optional<std::int64_t>;
  module.def(
      "check_mix",
      [](std::int64_t datasets, const std::vector<double>& weights, Length length) {
        check_mix(datasets, weights, length);
      },
      "datasets"_a, "weights"_a, "length"_a.none());
  nb::class_<proto::Mixture>(module, "Mixture")
      .def(
          "__init__",
          [](proto::Mixture* self, const std::vector<std::int64_t>& sizes,
             const std::vector<double>& weights,
             Length length) { new (self) proto::Mixture(apportion(sizes, weights, length)); },
          "sizes"_a, "weights"_a, "length"_a.none())
      .def("size", [](const proto::Mixture& self) { return epoch_size(self, 0); })
      .def("counts",
           [](const proto::Mixture& self) {
             return std::vector(self.counts().begin(), self.counts().end());
           })
      .def("sample_at", indexed_sample);
}

/// A file behind a URL, which the daemon reads for this process.
struct RemoteFile {
  std::string url;
  Caller caller{std::nullopt, Timeouts::from(std::nullopt)};
  std::shared_ptr<Connection> connection = connect_to_daemon(caller);

  proto::FileRange read(std::int64_t offset_bytes, std::int64_t size_bytes) const {
    proto::ClientMessage message;
    message.mutable_read_range()->set_url(url);
    message.mutable_read_range()->set_offset_bytes(offset_bytes);
    message.mutable_read_range()->set_size_bytes(size_bytes);
    return std::move(
        *connection->ask(message, caller.timeouts.listing, "read the table").mutable_file_range());
  }
};

void bind_remote_file(nb::module_& module) {
  nb::class_<RemoteFile>(module, "RemoteFile")
      .def("__init__", [](RemoteFile* self, const Path& url) { new (self) RemoteFile{url}; })
      .def("size", [](const RemoteFile& file) { return file.read(0, 0).file_bytes(); })
      .def("read", [](const RemoteFile& file, std::int64_t offset_bytes, std::int64_t size_bytes) {
        const proto::FileRange range = file.read(offset_bytes, size_bytes);
        return nb::bytes(range.content().data(), range.content().size());
      });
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
  module.def("names_url", names_url);
  module.def("parent_of", [](const Path& path) { return decode_path(parent_of(path)); });
  bind_remote_file(module);
  bind_mixture(module);
  nb::class_<Dataset>(module, "Dataset")
      .def_static("stored", stored, "kind"_a, "fields"_a, "mode"_a, "mask_fill"_a,
                  "table"_a = nb::none())
      .def_static("inline", inline_dataset)
      .def_static("in_python", in_python, "size"_a, "step"_a, "mixture"_a.none())
      .def_static(
          "mix",
          [](const std::vector<Dataset>& datasets, const std::vector<double>& weights,
             std::optional<std::int64_t> length) -> Dataset {
            return Mix(datasets, weights, length);
          },
          "datasets"_a, "weights"_a, "length"_a.none())
      .def("table",
           [](const Dataset& self) { return to_bytes(*DatasetState::of(self)->content()); })
      .def("size", &Dataset::size)
      .def("classes", [](const Dataset& self) { return texts(self.classes()); })
      .def("sample", sample_of)
      .def("check_transforms",
           [](const Dataset& self) { DatasetState::of(self)->pipeline(std::nullopt); })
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
