#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "client/python/bindings.h"
#include "client/src/epochs/native_epoch.h"
#include "client/src/epochs/python_epoch.h"

namespace stoker::python {
namespace {

using namespace nb::literals;

template <class Value>
void read(nb::handle from, const char* key, Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    value = static_cast<Value>(nb::cast<int>(from.attr(key)));
  } else {
    value = nb::cast<Value>(from.attr(key));
  }
}

LoaderOptions to_options(nb::handle settings) {
  LoaderOptions options;
  read(settings, "batch_size", options.batch_size);
  read(settings, "shuffle", options.shuffle);
  read(settings, "drop_last", options.drop_last);
  read(settings, "seed", options.seed);
  read(settings, "distributed", options.distributed);
  read(settings, "rank", options.rank);
  read(settings, "world_size", options.world_size);
  read(settings, "replicas", options.replicas);
  read(settings, "device", options.device);
  read(settings, "channels_last", options.channels_last);
  read(settings, "pin_memory", options.pin_memory);
  read(settings, "on_error", options.on_error);
  read(settings, "max_errors", options.max_errors);
  read(settings, "cache", options.cache);
  read(settings, "threads", options.threads);
  read(settings, "prefetch_factor", options.prefetch_factor);
  read(settings, "service", options.service);
  if (!settings.attr("dtype").is_none()) read(settings, "dtype", options.dtype.emplace());
  if (!settings.attr("timeout").is_none())
    options.timeout = Seconds(nb::cast<double>(settings.attr("timeout")));
  read(settings, "weights", options.weights);
  return options;
}

Sampling to_sampling(nb::handle settings) {
  Sampling sampling;
  read(settings, "sampler_kind", sampling.kind);
  read(settings, "sampler_seed", sampling.sampler_seed);
  read(settings, "drop_tail", sampling.drop_tail);
  read(settings, "default_seed", sampling.default_seed);
  read(settings, "process_group", sampling.process_group);
  read(settings, "may_be_sharded_later", sampling.may_be_sharded_later);
  return sampling;
}

nb::dict to_dict(const Stats& stats) {
  nb::dict dict;
  dict["batches"] = stats.batches;
  dict["samples"] = stats.samples;
  dict["skipped"] = stats.skipped;
  dict["wait_seconds"] = stats.wait_seconds;
  dict["host_copies"] = stats.host_copies;
  dict["copy_seconds"] = stats.copy_seconds;
  dict["copy_bytes_per_second"] = stats.copy_bytes_per_second;
  dict["pinned"] = stats.pinned;
  return dict;
}

template <class Element, class Values>
nb::object to_numpy(const Values& values) {
  auto* data = new Element[values.size()];
  const nb::capsule owner(data, [](void* held) noexcept { delete[] static_cast<Element*>(held); });
  std::ranges::copy(values, data);
  return nb::ndarray<nb::numpy, Element>(data, {values.size()}, owner).cast();
}

/// `reader` returns the members of an IndexChunk. Like the allocator's memory, it is dropped with
/// the GIL.
ReadIndices to_index_reader(const nb::object& reader) {
  if (reader.is_none()) return nullptr;
  return [reader] {
    const nb::object chunk = reader();
    return IndexChunk{nb::cast<std::vector<std::int64_t>>(chunk[0]),
                      nb::cast<std::vector<std::int64_t>>(chunk[1]), nb::cast<bool>(chunk[2])};
  };
}

proto::Pipeline to_ordering(const nb::bytes& serialized) {
  proto::Pipeline ordering;
  if (!ordering.ParseFromArray(serialized.c_str(), static_cast<int>(serialized.size()))) {
    throw ConfigError("the copy of the sampler is damaged");
  }
  return ordering;
}

/// That of all ranks together, with this seed.
nb::bytes unsharded(const nb::bytes& serialized, std::uint64_t seed) {
  proto::Pipeline ordering = to_ordering(serialized);
  ordering.mutable_share()->Clear();
  ordering.mutable_share()->set_world_size(1);
  ordering.mutable_order()->set_seed(seed);
  return to_bytes(ordering);
}

/// A rank's samples in an epoch, from what Engine::ordering() gave. It needs no daemon.
std::vector<std::int64_t> samples_in(const nb::bytes& serialized, std::int64_t size,
                                     std::int64_t epoch) {
  proto::Pipeline ordering = to_ordering(serialized);
  ordering.mutable_share()->set_batch_size(1);
  const Schedule schedule(ordering.share(), size);
  const auto order = computed_order(ordering.order(), epoch, size);
  std::vector<std::int64_t> samples;
  for (std::int64_t at = 0; schedule.rows(at) > 0; at = schedule.after_batch(at)) {
    samples.push_back(order->sample_at(schedule.position(at, 0)));
  }
  return samples;
}

nb::object plan_rows(PythonEpoch& pass) {
  const auto rows = pass.plan();
  if (!rows) return nb::none();
  return nb::make_tuple(rows->samples, rows->positions, rows->valid);
}

/// Keeps memory from a Python allocator. The engine drops it only while it holds the GIL.
struct PythonOwner {
  nb::object owner;

  void operator()(void* /*data*/) { owner.reset(); }
};

/// `allocate` takes a shape, strides and a dtype's name, and returns an address and its owner. It
/// must outlast the result.
Consumer to_consumer(std::optional<std::uintptr_t> stream, const nb::object& allocate) {
  // NOLINTBEGIN(performance-no-int-to-ptr)
  Consumer consumer;
  if (stream) consumer.stream = reinterpret_cast<StreamHandle>(*stream);
  if (!allocate.is_none()) {
    consumer.allocate = [&](const ArrayLayout& layout) -> std::shared_ptr<void> {
      const nb::object made = allocate(layout.shape, layout.strides(), dtype_name(layout.dtype));
      return {reinterpret_cast<void*>(nb::cast<std::uintptr_t>(made[0])), PythonOwner{made[1]}};
    };
  }
  // NOLINTEND(performance-no-int-to-ptr)
  return consumer;
}

/// The owners of memory from a Python allocator stand for its arrays.
nb::object to_python(const StagedBatch& staged) {
  nb::dict arrays;
  for (const Array& array : staged.batch.arrays) {
    if (const auto* python = std::get_deleter<PythonOwner>(array.data)) {
      arrays[array.name.c_str()] = python->owner;
    } else {
      arrays[array.name.c_str()] = SharedArray{array, staged.batch.device, staged.order_before};
    }
  }
  return nb::make_tuple(arrays, decode_captions(staged.batch),
                        to_numpy<std::int64_t>(staged.batch.indices),
                        to_numpy<bool>(staged.batch.valid));
}

nb::object next_batch(NativeEpoch& pass, std::optional<std::uintptr_t> stream,
                      const nb::object& allocate) {
  const auto staged = pass.next(to_consumer(stream, allocate));
  return staged ? to_python(*staged) : nb::none();
}

/// It closes the descriptor, which is negative if nothing is attached.
void submit(PythonEpoch& pass, nb::handle programs, int attached, std::size_t attached_bytes) {
  Descriptor memory(attached);
  pass.submit({std::string(bytes_in(programs)), std::move(memory), attached_bytes});
}

nb::object next_submitted(PythonEpoch& pass, std::optional<std::uintptr_t> stream,
                          const nb::object& allocate) {
  return to_python(pass.take_submitted(to_consumer(stream, allocate)));
}

/// `times` is a BatchTimes.
void note_python(PythonEpoch& pass, int workers, bool is_recorded,
                 const std::array<double, 6>& times) {
  proto::PythonUsage usage;
  usage.set_workers(workers);
  usage.set_is_recorded(is_recorded);
  usage.set_busy_seconds(times[0]);
  usage.set_collate_seconds(times[1]);
  usage.set_queued_seconds(times[2]);
  usage.set_render_wait_seconds(times[3]);
  usage.set_asleep_seconds(times[4]);
  usage.set_render_seconds(times[5]);
  pass.note_python(usage);
}

/// `decode` returns a width, a height and RGB bytes, or None.
void decode_in_trainer(NativeEpoch& pass, const nb::object& decode) {
  pass.decode_in_trainer = [decode](std::int64_t sample) -> std::optional<proto::Substitute> {
    const nb::object image = decode(sample);
    if (image.is_none()) return std::nullopt;
    proto::Substitute substitute;
    substitute.set_sample(sample);
    substitute.mutable_size()->set_width(nb::cast<int>(image[0]));
    substitute.mutable_size()->set_height(nb::cast<int>(image[1]));
    substitute.set_pixels(std::string(bytes_in(image[2])));
    return substitute;
  };
}

nb::object daemon_of(const Engine& engine) {
  const auto& daemon = engine.daemon();
  if (!daemon) return nb::none();
  return nb::make_tuple(nb::bytes(daemon->service.data(), daemon->service.size()),
                        daemon->host_rank, daemon->is_private);
}

}  // namespace

void bind_loader(nb::module_& module) {
  module.def("samples_in", samples_in);
  module.def("unsharded", unsharded);
  nb::class_<Engine>(module, "Engine")
      .def("__init__",
           [](Engine* self, const Dataset& dataset, nb::handle mixers, nb::handle settings) {
             LoaderOptions options = to_options(settings);
             options.batch_transform = to_mixers(mixers);
             new (self)
                 Engine(DatasetState::of(dataset), std::move(options), to_sampling(settings));
           })
      .def("set_dataset",
           [](Engine& self, const Dataset& dataset, nb::handle mixers) {
             self.set_dataset(DatasetState::of(dataset), to_mixers(mixers));
           })
      .def("order_seed", [](const Engine& self) { return self.sharding().order.seed(); })
      .def("augment_keys",
           [](const Engine& self) {
             return std::pair(self.sharding().augment_seed, self.sharding().augment_salt);
           })
      .def("dataset_size", &Engine::dataset_size)
      .def("next_epoch", &Engine::next_epoch)
      .def("size", &Engine::size, "sampled"_a.none())
      .def("ordering", [](const Engine& self) { return to_bytes(self.ordering()); })
      .def("rest", &Engine::rest)
      .def("share",
           [](const Engine& self) {
             return std::pair(self.sharding().share.rank(), self.sharding().share.world_size());
           })
      .def("set_pass_seed", &Engine::set_pass_seed)
      .def("mix_by_order_seed", &Engine::mix_by_order_seed)
      .def("skip_batches", &Engine::skip_batches)
      .def("is_epoch_chosen", &Engine::is_epoch_chosen)
      .def("next_position", [](const Engine& self) { return self.next_start().consumed; })
      .def("samples_per_epoch", &Engine::samples_per_epoch)
      .def("set_epoch", &Engine::set_epoch)
      .def("state", &Engine::state)
      .def("load_state", &Engine::load_state)
      .def("stats", [](const Engine& self) { return to_dict(self.stats()); })
      .def("save_pipeline", &Engine::save_pipeline)
      .def("choose_gpu", &Engine::choose_gpu)
      .def("daemon", daemon_of)
      .def("close", &Engine::close);
  nb::class_<NativeEpoch>(module, "NativeEpoch")
      .def(nb::init<std::shared_ptr<Engine>>())
      .def(
          "bind",
          [](NativeEpoch& self, const nb::object& reader, bool is_within_loop) {
            self.bind(to_index_reader(reader), is_within_loop);
          },
          "reader"_a.none(), "is_within_loop"_a)
      .def("decode_in_trainer", decode_in_trainer)
      .def("next", next_batch, "stream"_a.none(), "allocate"_a.none());
  nb::class_<PythonEpoch>(module, "PythonEpoch")
      .def(
          "__init__",
          [](PythonEpoch* self, std::shared_ptr<Engine> engine, const nb::object& reader,
             bool is_within_loop) {
            new (self) PythonEpoch(std::move(engine), to_index_reader(reader), is_within_loop);
          },
          "engine"_a, "reader"_a.none(), "is_within_loop"_a)
      .def("start",
           [](const PythonEpoch& self) {
             return std::pair(self.start().epoch, self.start().consumed);
           })
      .def("plan", plan_rows)
      .def("stand_ins", &PythonEpoch::stand_ins)
      .def("submit", submit)
      .def("next", next_submitted, "stream"_a.none(), "allocate"_a.none())
      .def("daemon_seconds", &PythonEpoch::daemon_seconds)
      .def("note_damage", &PythonEpoch::note_damage)
      .def("restart_private_daemon", &PythonEpoch::restart_private_daemon)
      .def("set_size", &PythonEpoch::set_size)
      .def("note_python", note_python)
      .def("begin_wait", &PythonEpoch::begin_wait)
      .def("resumed_digest", &PythonEpoch::resumed_digest)
      .def("end_wait", &PythonEpoch::end_wait, "samples"_a, "digest"_a = nb::none())
      .def("end", &PythonEpoch::end)
      .def("finish", &PythonEpoch::finish);
}

}  // namespace stoker::python
