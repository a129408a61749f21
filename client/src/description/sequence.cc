#include "client/src/description/sequence.h"

#include <algorithm>
#include <cmath>

#include "client/src/description/fields.h"
#include "common/fail.h"

namespace stoker {
namespace {

namespace T = transforms;
using detail::Step;
using Erase = proto::Transform::Erase;
using Transforms = google::protobuf::RepeatedPtrField<proto::Transform>;

bool is_same(const google::protobuf::MessageLite& a, const google::protobuf::MessageLite& b) {
  return a.SerializeAsString() == b.SerializeAsString();
}

/// Makes `out` a choice, and gives the branch that is taken with probability p.
proto::Steps& make_random_branch(double p, proto::Transform& out) {
  if (std::isnan(p) || p < 0 || p > 1) fail<ConfigError>("p is {}, but must be from 0 to 1", p);
  proto::Transform::Choice& choice = *out.mutable_choice();
  choice.add_weights(1 - p);
  choice.add_branches();
  choice.add_weights(p);
  return *choice.add_branches();
}

bool only_moves_values(const proto::Transform& transform) {
  const proto::Padding& padding = transform.random_crop().padding();
  const bool pads = transform.random_crop().pad_if_needed() ||
                    (padding.left() | padding.top() | padding.right() | padding.bottom()) != 0;
  return transform.has_random_flip() || transform.has_center_crop() ||
         (transform.has_random_crop() && !pads);
}

std::vector<Steps> branches_of(const std::vector<T::Compose>& composes) {
  std::vector<Steps> branches(composes.size());
  std::ranges::transform(composes, branches.begin(), steps_of);
  return branches;
}

Step step_of(const auto& transform) { return transform.step(); }

Step step_of(const T::RandomApply& apply) {
  return {"RandomApply", "sequence", {}, apply.p, {steps_of(apply.transforms)}};
}

Step step_of(const T::RandomChoice& choice) {
  return {"RandomChoice", "choice", {{"weights", choice.p}}, {}, branches_of(choice.transforms)};
}

Step step_of(const T::Views& views) {
  return {"Views", "views", {}, {}, branches_of(views.transforms)};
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

  Describer& add(std::span<const Step> steps) {
    for (const Step& step : steps) add(step);
    return *this;
  }

 private:
  bool is_tensor() const { return finish_.dtype() != proto::UINT8; }
  bool is_normalized() const { return !finish_.mean().empty(); }

  void add(const Step& step) {
    if (step.kind == "views") {
      throw ConfigError("Views can come only once, and not within a random choice");
    } else if (step.kind == "to_dtype") {
      if (is_tensor()) throw ConfigError("ToTensor or ToDtype can come only once");
      fill_message(step.fields, finish_);
    } else if (step.kind == "normalize") {
      normalize(step);
    } else if (step.kind == "sequence") {
      is_erased_ =
          follow(step.branches.at(0), make_random_branch(step.p.value_or(1), *out_->Add()));
    } else if (step.kind == "choice") {
      choose(step);
    } else {
      proto::Transform& out = *out_->Add();
      proto::Transform& own = step.p ? *make_random_branch(*step.p, out).add_transforms() : out;
      fill_kind(step.kind, step.fields, own);
      own.has_erase() ? place_erasing(*own.mutable_erase()) : check_place(step, own);
    }
  }

  void normalize(const Step& step) {
    if (!is_tensor()) throw ConfigError("Normalize needs ToTensor before it");
    if (is_normalized()) throw ConfigError("Normalize can come only once");
    fill_message(step.fields, finish_);
    if (finish_.mean().empty() || finish_.std().empty()) {
      throw ConfigError("Normalize needs a mean and a std");
    }
  }

  void choose(const Step& step) {
    auto& choice = *out_->Add()->mutable_choice();
    fill_message(step.fields, choice);
    if (choice.weights().empty()) {
      choice.mutable_weights()->Resize(static_cast<int>(step.branches.size()), 1);
    }
    bool is_any_erased = false;
    for (const Steps& steps : step.branches) {
      is_any_erased = follow(steps, *choice.add_branches()) || is_any_erased;
    }
    is_erased_ = is_any_erased;
  }

  void place_erasing(Erase& erase) {
    if (is_erased_) throw ConfigError("RandomErasing can come only once after ToTensor");
    is_erased_ = is_tensor();
    erase.set_stage(is_normalized() ? Erase::NORMALIZED
                    : is_tensor()   ? Erase::SCALED
                                    : Erase::LEVELS);
  }

  void check_place(const Step& step, const proto::Transform& transform) const {
    // In the message, 0 would mean as many channels as before.
    if (transform.has_grayscale() && !step.p && transform.grayscale().channels() == 0) {
      throw ConfigError("Grayscale's num_output_channels is 0");
    }
    if (is_erased_) fail<ConfigError>("{} must come before RandomErasing", step.name);
    // It pads an image that is too small with zeros, and normalising changes what zero means.
    if (transform.has_center_crop() && is_normalized()) {
      throw ConfigError("CenterCrop must come before Normalize");
    }
    if (is_tensor() && !only_moves_values(transform)) {
      fail<ConfigError>("{} works on 8-bit pixels; move it before ToTensor", step.name);
    }
  }

  /// Returns whether the image may be erased after the branch.
  bool follow(const Steps& steps, proto::Steps& out) const {
    Describer inner = branch(*out.mutable_transforms());
    if (!is_same(inner.add(steps).finish_, finish_)) {
      throw ConfigError("ToTensor and Normalize cannot be inside RandomApply or RandomChoice");
    }
    return inner.is_erased_;
  }

  Transforms* out_;
  proto::Finish finish_;
  /// The finishing step erases, so nothing can move the image afterwards.
  bool is_erased_ = false;
};

proto::Pipeline describe_part(const Steps& steps) {
  const auto fork = std::ranges::find(steps, "views", &Step::kind);
  proto::Pipeline part;
  Describer trunk(*part.mutable_transforms());
  *part.mutable_finish() = trunk.add({steps.begin(), fork}).finish();
  if (fork == steps.end()) return part;

  const auto& views = fork->branches;
  if (views.empty()) throw ConfigError("Views needs at least one transform");
  if (trunk.is_erased()) throw ConfigError("Views must come before RandomErasing");
  for (const Steps& view : views) {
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

Steps steps_of(const T::Compose& transforms) {
  Steps steps(transforms.size());
  std::ranges::transform(transforms, steps.begin(), [](const T::Transform& transform) {
    return std::visit([](const auto& kind) { return step_of(kind); }, transform);
  });
  return steps;
}

void describe_transforms(std::span<const Steps> parts, std::optional<DType> dtype,
                         proto::Pipeline& pipeline) {
  proto::Pipeline common = describe_part(parts.front());
  proto::Transform by_part;
  for (const Steps& steps : parts) {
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
