// Python's descriptions of transforms and datasets, in the form that C++'s have.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "client/python/bindings.h"

namespace stoker::python {
namespace {

void add_value(nb::handle value, detail::Field& field) {
  if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value)) {
    for (const nb::handle element : value) add_value(element, field);
  } else if (nb::isinstance<nb::str>(value)) {
    add_value(nb::module_::import_("os").attr("fsencode")(value), field);
  } else if (nb::bytes text; nb::try_cast(value, text)) {
    field.texts.emplace_back(text.c_str(), text.size());
  } else if (!value.is_none()) {
    field.numbers.push_back(nb::cast<double>(value));
  }
}

}  // namespace

std::vector<detail::Field> to_fields(nb::handle fields) {
  std::vector<detail::Field> all;
  for (const auto [name, value] : nb::cast<nb::dict>(fields)) {
    add_value(value, all.emplace_back(nb::cast<std::string>(name), std::vector<double>()));
  }
  return all;
}

std::vector<detail::Step> to_steps(nb::handle steps) {
  std::vector<detail::Step> all;
  for (const nb::handle step : steps) {
    all.push_back({nb::cast<std::string>(step.attr("name")),
                   nb::cast<std::string>(step.attr("kind")), to_fields(step.attr("fields")),
                   nb::cast<std::optional<double>>(step.attr("p"))});
    for (const nb::handle branch : step.attr("branches")) {
      all.back().branches.push_back(to_steps(branch));
    }
  }
  return all;
}

std::vector<transforms::Mixer> to_mixers(nb::handle steps) {
  using namespace transforms;
  std::vector<Mixer> mixers;
  for (const nb::handle step : steps) {
    const MixUp mixer{nb::cast<double>(step.attr("alpha")), nb::cast<int>(step.attr("classes")),
                      nb::cast<double>(step.attr("weight"))};
    const bool cuts = nb::cast<bool>(step.attr("cuts"));
    mixers.push_back(cuts ? Mixer(CutMix{mixer.alpha, mixer.num_classes, mixer.weight}) : mixer);
  }
  return mixers;
}

}  // namespace stoker::python
