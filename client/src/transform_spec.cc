#include "client/src/transform_spec.h"

#include <algorithm>

#include "client/src/step_spec.h"
#include "common/fail.h"

namespace stoker {
namespace {

namespace T = transforms;
using Erase = proto::Transform::Erase;
using Transforms = google::protobuf::RepeatedPtrField<proto::Transform>;

bool is_same(const google::protobuf::MessageLite& a, const google::protobuf::MessageLite& b) {
  return a.SerializeAsString() == b.SerializeAsString();
}

/// Follows one image through a sequence. A copy goes on from the same point.
class Describer {
 public:
  explicit Describer(Transforms& out) : out_(&out) {}

  const proto::Finish& finish() const { return finish_; }
  bool is_erased() const { return is_erased_; }

  Describer branch(Transforms& out) const {
    Describer copy = *this;
    copy.out_ = &out;
    return copy;
  }

  Describer& add(std::span<const T::Transform> steps) {
    for (const T::Transform& step : steps) std::visit(*this, step);
    return *this;
  }

  template <class Step>
  void operator()(const Step& step) {
    const char* name = describe(step, *out_->Add());
    if (is_erased_) fail<ConfigError>("{} must come before RandomErasing", name);
    if (is_tensor() && !only_moves_values(step)) {
      fail<ConfigError>("{} works on 8-bit pixels; move it before ToTensor", name);
    }
  }

  void operator()(const T::ToTensor& /*step*/) { (*this)(T::ToDtype()); }

  void operator()(const T::ToDtype& step) {
    if (is_tensor()) throw ConfigError("ToTensor or ToDtype can come only once");
    finish_.set_dtype(static_cast<proto::DType>(step.dtype));
  }

  void operator()(const T::Normalize& step) {
    if (!is_tensor()) throw ConfigError("Normalize needs ToTensor before it");
    if (is_normalized()) throw ConfigError("Normalize can come only once");
    if (step.mean.empty() || step.std.empty())
      throw ConfigError("Normalize needs a mean and a std");
    finish_.mutable_mean()->Assign(step.mean.begin(), step.mean.end());
    finish_.mutable_std()->Assign(step.std.begin(), step.std.end());
  }

  void operator()(const T::RandomErasing& step) {
    if (is_erased_) throw ConfigError("RandomErasing can come only once after ToTensor");
    is_erased_ = is_tensor();
    describe(step,
             is_normalized() ? Erase::NORMALIZED
             : is_tensor()   ? Erase::SCALED
                             : Erase::LEVELS,
             *out_->Add());
  }

  void operator()(const T::RandomApply& step) {
    is_erased_ = follow(step.transforms, T::by_chance(step.p, *out_->Add()));
  }

  void operator()(const T::RandomChoice& step) {
    auto& choice = *out_->Add()->mutable_choice();
    const std::vector<double> even(step.transforms.size(), 1);
    const std::vector<double>& weights = step.p.empty() ? even : step.p;
    choice.mutable_weights()->Assign(weights.begin(), weights.end());
    bool is_any_erased = false;
    for (const T::Compose& steps : step.transforms) {
      is_any_erased = follow(steps, *choice.add_branches()) || is_any_erased;
    }
    is_erased_ = is_any_erased;
  }

  void operator()(const T::Views& /*step*/) {
    throw ConfigError("Views can come only once, and not within a random choice");
  }

 private:
  bool is_tensor() const { return finish_.dtype() != proto::UINT8; }
  bool is_normalized() const { return !finish_.mean().empty(); }

  static bool only_moves_values(const T::RandomHorizontalFlip& /*step*/) { return true; }
  static bool only_moves_values(const T::RandomVerticalFlip& /*step*/) { return true; }
  static bool only_moves_values(const T::RandomCrop& step) {
    return step.padding.empty() && !step.pad_if_needed;
  }
  /// It pads an image that is too small with zeros, and normalising changes what zero means.
  bool only_moves_values(const T::CenterCrop& /*step*/) const {
    if (is_normalized()) throw ConfigError("CenterCrop must come before Normalize");
    return true;
  }
  static bool only_moves_values(const auto& /*step*/) { return false; }

  /// Returns whether the image may be erased after the branch.
  bool follow(const T::Compose& steps, proto::Steps& out) const {
    Describer inner = branch(*out.mutable_transforms());
    if (!is_same(inner.add(steps).finish_, finish_)) {
      throw ConfigError("ToTensor and Normalize cannot be left to chance");
    }
    return inner.is_erased_;
  }

  Transforms* out_;
  proto::Finish finish_;
  /// The finishing step erases, so nothing can move the image afterwards.
  bool is_erased_ = false;
};

proto::Pipeline describe_part(const T::Compose& steps) {
  const auto fork = std::ranges::find_if(
      steps, [](const T::Transform& step) { return std::holds_alternative<T::Views>(step); });
  proto::Pipeline part;
  Describer trunk(*part.mutable_transforms());
  *part.mutable_finish() = trunk.add({steps.begin(), fork}).finish();
  if (fork == steps.end()) return part;

  const auto& views = std::get<T::Views>(*fork).transforms;
  if (views.empty()) throw ConfigError("Views needs at least one transform");
  if (trunk.is_erased()) throw ConfigError("Views must come before RandomErasing");
  for (const T::Compose& view : views) {
    Describer own = trunk.branch(*part.add_views()->mutable_transforms());
    const proto::Finish& finish = own.add(view).add({fork + 1, steps.end()}).finish();
    if (part.views_size() > 1 && !is_same(finish, part.finish())) {
      throw ConfigError("all Views must have the same ToTensor and Normalize");
    }
    *part.mutable_finish() = finish;
  }
  return part;
}

}  // namespace

void describe_transforms(std::span<const T::Compose> parts, std::optional<DType> dtype,
                         proto::Pipeline& pipeline) {
  proto::Pipeline common = describe_part(parts.front());
  proto::Transform by_part;
  for (const T::Compose& steps : parts) {
    proto::Pipeline part = describe_part(steps);
    by_part.mutable_choice()->add_branches()->mutable_transforms()->Swap(part.mutable_transforms());
    common.clear_transforms();
    if (!is_same(part, common)) {
      throw ConfigError("joined datasets must have the same Views, ToTensor and Normalize");
    }
  }
  const auto& branches = by_part.choice().branches();
  if (std::ranges::all_of(branches,
                          [&](const auto& branch) { return is_same(branch, branches[0]); })) {
    *common.mutable_transforms() = branches[0].transforms();
  } else {
    *common.add_transforms() = by_part;
  }

  if (dtype && (*dtype == DType::kUint8) != (common.finish().dtype() == proto::UINT8)) {
    throw ConfigError("a floating dtype needs ToTensor among the transforms, and uint8 needs none");
  }
  if (dtype) common.mutable_finish()->set_dtype(static_cast<proto::DType>(*dtype));
  pipeline.MergeFrom(common);
}

void describe_mixers(std::span<const T::Mixer> mixers, proto::Pipeline& pipeline) {
  for (const T::Mixer& mixer : mixers) {
    proto::Mixer& out = *pipeline.add_mixers();
    out.set_cuts(std::holds_alternative<T::CutMix>(mixer));
    std::visit(
        [&](const auto& step) {
          out.set_alpha(step.alpha);
          out.set_classes(step.num_classes);
          out.set_weight(step.weight);
        },
        mixer);
  }
}

}  // namespace stoker
