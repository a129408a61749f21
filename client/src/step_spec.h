#pragma once

// Each transform that works on 8-bit pixels, as the daemon reads it. They throw ConfigError.

#include "proto/pipeline.pb.h"
#include "stoker/transforms.h"

namespace stoker::transforms {

/// These return the transform's name.
const char* describe(const Resize& step, proto::Transform& out);
const char* describe(const CenterCrop& step, proto::Transform& out);
const char* describe(const RandomCrop& step, proto::Transform& out);
const char* describe(const RandomResizedCrop& step, proto::Transform& out);
const char* describe(const RandomHorizontalFlip& step, proto::Transform& out);
const char* describe(const RandomVerticalFlip& step, proto::Transform& out);
const char* describe(const Pad& step, proto::Transform& out);
const char* describe(const ColorJitter& step, proto::Transform& out);
const char* describe(const Grayscale& step, proto::Transform& out);
const char* describe(const RandomGrayscale& step, proto::Transform& out);
const char* describe(const GaussianBlur& step, proto::Transform& out);
const char* describe(const RandomSolarize& step, proto::Transform& out);
const char* describe(const RandomRotation& step, proto::Transform& out);
const char* describe(const RandomAffine& step, proto::Transform& out);
const char* describe(const RandAugment& step, proto::Transform& out);
const char* describe(const TrivialAugmentWide& step, proto::Transform& out);
void describe(const RandomErasing& step, proto::Transform::Erase::Stage stage,
              proto::Transform& out);

/// Makes `out` a choice, and gives the branch that is taken with probability p.
proto::Steps& by_chance(double p, proto::Transform& out);

}  // namespace stoker::transforms
