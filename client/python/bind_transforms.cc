// Python describes a transform as a tuple: its name, and then its members in their order.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <map>

#include "client/python/bindings.h"

namespace stoker::python {
namespace {

using namespace transforms;

template <class Value>
void read(nb::handle from, Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    value = static_cast<Value>(nb::cast<int>(from));
  } else {
    value = nb::cast<Value>(from);
  }
}

void read(nb::handle from, Size& size) {
  size = {nb::cast<int>(from[0]), nb::cast<int>(from[nb::len(from) - 1])};
}

void read(nb::handle from, std::variant<int, Size>& size) {
  nb::len(from) == 1 ? read(from[0], size.emplace<int>()) : read(from, size.emplace<Size>());
}

void read(nb::handle from, Compose& steps) { steps = to_compose(from); }

void read(nb::handle from, std::vector<Compose>& branches) {
  for (const nb::handle branch : from) branches.push_back(to_compose(branch));
}

template <class Step, class Value>
Step owner_of(Value Step::* /*member*/) {
  return {};
}

template <auto kFirst, auto... kMembers>
Transform make(nb::handle from) {
  auto step = owner_of(kFirst);
  int index = 1;
  read(from[index], step.*kFirst);
  (read(from[++index], step.*kMembers), ...);
  return step;
}

const std::map<std::string, Transform (*)(nb::handle)> kMakers{
    {"Resize", make<&Resize::size, &Resize::interpolation, &Resize::max_size>},
    {"CenterCrop", make<&CenterCrop::size>},
    {"RandomCrop", make<&RandomCrop::size, &RandomCrop::padding, &RandomCrop::pad_if_needed,
                        &RandomCrop::fill, &RandomCrop::padding_mode>},
    {"RandomResizedCrop", make<&RandomResizedCrop::size, &RandomResizedCrop::scale,
                               &RandomResizedCrop::ratio, &RandomResizedCrop::interpolation>},
    {"RandomHorizontalFlip", make<&RandomHorizontalFlip::p>},
    {"RandomVerticalFlip", make<&RandomVerticalFlip::p>},
    {"Pad", make<&Pad::padding, &Pad::fill, &Pad::padding_mode>},
    {"ColorJitter", make<&ColorJitter::brightness, &ColorJitter::contrast, &ColorJitter::saturation,
                         &ColorJitter::hue>},
    {"Grayscale", make<&Grayscale::num_output_channels>},
    {"RandomGrayscale", make<&RandomGrayscale::p>},
    {"GaussianBlur", make<&GaussianBlur::kernel_size, &GaussianBlur::sigma>},
    {"RandomSolarize", make<&RandomSolarize::threshold, &RandomSolarize::p>},
    {"RandomRotation",
     make<&RandomRotation::degrees, &RandomRotation::interpolation, &RandomRotation::expand,
          &RandomRotation::center, &RandomRotation::fill>},
    {"RandomAffine",
     make<&RandomAffine::degrees, &RandomAffine::translate, &RandomAffine::scale,
          &RandomAffine::shear_x, &RandomAffine::shear_y, &RandomAffine::interpolation,
          &RandomAffine::fill, &RandomAffine::center>},
    {"RandAugment",
     make<&RandAugment::num_ops, &RandAugment::magnitude, &RandAugment::num_magnitude_bins,
          &RandAugment::interpolation, &RandAugment::fill>},
    {"TrivialAugmentWide", make<&TrivialAugmentWide::num_magnitude_bins,
                                &TrivialAugmentWide::interpolation, &TrivialAugmentWide::fill>},
    {"RandomErasing",
     make<&RandomErasing::p, &RandomErasing::scale, &RandomErasing::ratio, &RandomErasing::value>},
    {"ToDtype", make<&ToDtype::dtype>},
    {"Normalize", make<&Normalize::mean, &Normalize::std>},
    {"RandomApply", make<&RandomApply::transforms, &RandomApply::p>},
    {"RandomChoice", make<&RandomChoice::transforms, &RandomChoice::p>},
    {"Views", make<&Views::transforms>},
};

}  // namespace

Compose to_compose(nb::handle steps) {
  Compose compose;
  for (const nb::handle step : steps)
    compose.push_back(kMakers.at(nb::cast<std::string>(step[0]))(step));
  return compose;
}

std::vector<Mixer> to_mixers(nb::handle steps) {
  std::vector<Mixer> mixers;
  for (const nb::handle step : steps) {
    const MixUp mixer{nb::cast<double>(step[1]), nb::cast<int>(step[2]), nb::cast<double>(step[3])};
    const bool cuts = nb::cast<std::string>(step[0]) == "CutMix";
    mixers.push_back(cuts ? Mixer(CutMix{mixer.alpha, mixer.num_classes, mixer.weight}) : mixer);
  }
  return mixers;
}

}  // namespace stoker::python
