#include "client/python/programs.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <span>

#include "common/fail.h"

namespace stoker::python {
namespace {

using proto::Operation;

/// Takes a tuple's entries one after the other.
class Entries {
 public:
  explicit Entries(nb::handle tuple) : tuple_(nb::cast<nb::tuple>(tuple)) {}

  nb::object any() { return tuple_[next_++]; }
  template <class Value = int>
  Value next() {
    return nb::cast<Value>(any());
  }
  template <class Enum>
  Enum choice() {
    return static_cast<Enum>(next());
  }
  std::string bytes() { return std::string(bytes_in(any())); }
  void size(proto::Size* out) {
    out->set_width(next());
    out->set_height(next());
  }
  template <class Value>
  void all(google::protobuf::RepeatedField<Value>* out) {
    for (const nb::handle value : any()) out->Add(nb::cast<Value>(value));
  }

 private:
  nb::tuple tuple_;
  std::size_t next_ = 0;
};

bool set_geometry(std::string_view name, Entries& given, Operation& out) {
  if (name == "crop") {
    proto::Box& box = *out.mutable_crop();
    box.set_left(given.next());
    box.set_top(given.next());
    box.set_width(given.next());
    box.set_height(given.next());
  } else if (name == "resize") {
    Operation::Resize& resize = *out.mutable_resize();
    given.size(resize.mutable_size());
    resize.set_interpolation(given.choice<proto::Interpolation>());
    resize.set_arithmetic(given.choice<Operation::Resize::Arithmetic>());
    given.all(resize.mutable_box());
  } else if (name == "flip") {
    out.set_flip(given.choice<Operation::Axis>());
  } else if (name == "pad") {
    proto::Padding& pad = *out.mutable_pad();
    pad.set_left(given.next());
    pad.set_top(given.next());
    pad.set_right(given.next());
    pad.set_bottom(given.next());
    pad.set_mode(given.choice<proto::Padding::Mode>());
    given.all(pad.mutable_fill());
  } else if (name == "warp") {
    Operation::Warp& warp = *out.mutable_warp();
    given.size(warp.mutable_size());
    warp.set_interpolation(given.choice<proto::Interpolation>());
    given.all(warp.mutable_matrix());
    given.all(warp.mutable_fill());
  }
  return out.kind_case() != Operation::KIND_NOT_SET;
}

void set_operation(nb::handle operation, Operation& out) {
  Entries given(operation);
  const auto name = given.next<std::string_view>();
  if (set_geometry(name, given, out)) return;
  if (name == "brightness") return out.set_brightness(static_cast<float>(given.next<double>()));
  if (name == "contrast") return out.set_contrast(static_cast<float>(given.next<double>()));
  if (name == "saturation") return out.set_saturation(static_cast<float>(given.next<double>()));
  if (name == "sharpness") return out.set_sharpness(static_cast<float>(given.next<double>()));
  if (name == "hue") return out.set_hue(given.next<double>());
  if (name == "grayscale") return out.set_grayscale(given.next());
  if (name == "look_up") return out.set_look_up(given.bytes());
  if (name == "alpha") return out.set_alpha(given.choice<Operation::Alpha>());
  if (name == "autocontrast") {
    out.mutable_autocontrast();
  } else if (name == "equalize") {
    out.mutable_equalize();
  } else if (name == "blur") {
    given.size(out.mutable_blur()->mutable_kernel());
    out.mutable_blur()->set_sigma(given.next<double>());
  } else if (name == "box_blur") {
    out.mutable_box_blur()->set_is_gaussian(given.next<bool>());
    out.mutable_box_blur()->set_radius_x(static_cast<float>(given.next<double>()));
    out.mutable_box_blur()->set_radius_y(static_cast<float>(given.next<double>()));
  } else {
    fail<ConfigError>("there is no operation named '{}'", name);
  }
}

/// The location is the file's bytes, their offset and size in attached memory, or a FileIdentity.
void set_source(nb::handle location, proto::Source& out) {
  if (nb::isinstance<nb::bytes>(location)) return out.set_content(std::string(bytes_in(location)));
  Entries file(location);
  if (nb::len(location) == 2) {
    out.set_is_attached(true);
    out.set_offset_bytes(file.next<std::int64_t>());
    out.set_size_bytes(file.next<std::int64_t>());
    return;
  }
  out.set_location(file.bytes());
  out.mutable_identity()->set_size_bytes(file.next<std::int64_t>());
  out.mutable_identity()->set_inode(file.next<std::uint64_t>());
  out.mutable_identity()->set_modified_nanoseconds(file.next<std::int64_t>());
}

struct Output {
  nb::tuple operations;
  proto::Collation::Placement placement;
};

Output to_output(nb::handle output) {
  Entries given(output);
  Output result{nb::cast<nb::tuple>(given.any())};
  result.placement.set_array(given.next());
  result.placement.set_row(given.next());
  result.placement.set_top(given.next());
  result.placement.set_left(given.next());
  if (const int table = given.next(); table >= 0) result.placement.set_table(table);
  return result;
}

/// The outputs agree in so many operations, which have been dealt with.
void set_chain(std::span<Output> outputs, std::size_t depth, proto::Chain& chain,
               proto::Collation& collation) {
  const auto goes_on_as = [&depth](const Output& leader) {
    return [&leader, depth](const Output& other) {
      return depth < leader.operations.size() && depth < other.operations.size() &&
             nb::object(leader.operations[depth]).equal(other.operations[depth]);
    };
  };
  for (; std::ranges::all_of(outputs, goes_on_as(outputs.front())); ++depth) {
    set_operation(outputs.front().operations[depth], *chain.add_operations());
  }
  if (outputs.size() == 1) {
    *collation.add_placements() = outputs.front().placement;
    return;
  }
  while (!outputs.empty()) {
    const auto others = std::ranges::partition(outputs.subspan(1), goes_on_as(outputs.front()));
    set_chain(outputs.first(outputs.size() - others.size()), depth, *chain.add_branches(),
              collation);
    outputs = outputs.last(others.size());
  }
}

}  // namespace

proto::CollatedPrograms to_programs(const nb::list& programs, const nb::list& arrays,
                                    const nb::list& tables) {
  proto::CollatedPrograms result;
  proto::Collation& collation = *result.mutable_collation();
  for (const nb::handle table : tables) collation.add_tables(std::string(bytes_in(table)));
  for (const nb::handle array : arrays) {
    Entries given(array);
    proto::Collation::Array& out = *collation.add_arrays();
    out.set_rows(given.next());
    out.set_channels(given.next());
    given.size(out.mutable_size());
    out.set_dtype(given.choice<proto::DType>());
    out.set_channels_last(given.next<bool>());
  }
  std::vector<Output> outputs;
  for (const nb::handle program : programs) {
    Entries given(program);
    proto::Program::Input& input = *result.add_programs()->add_inputs();
    set_source(given.any(), *input.mutable_source());
    given.size(input.mutable_size());
    input.mutable_decoding()->set_mode(given.choice<proto::Decoding::Mode>());
    const int fixed_operations = given.next();
    outputs.clear();
    for (const nb::handle output : given.any()) outputs.push_back(to_output(output));
    if (outputs.empty()) throw ConfigError("a program needs an output");
    set_chain(outputs, 0, *input.mutable_chain(), collation);
    input.set_fixed_operations(std::min(fixed_operations, input.chain().operations_size()));
  }
  return result;
}

}  // namespace stoker::python
