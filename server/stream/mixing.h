#pragma once

// MixUp and CutMix, with the distributions of torchvision's.

#include "common/erase_mix.h"
#include "common/random.h"
#include "proto/pipeline.pb.h"
#include "server/dataset/dataset.h"

namespace stoker::stream {

using Mixers = google::protobuf::RepeatedPtrField<proto::Mixer>;

/// The soft label that the mixers make of the dataset's. Throws ConfigError if they do not suit it.
dataset::Field mixed_label(const Mixers& mixers, const std::vector<dataset::Field>& fields,
                           DType images);

/// One batch's. Its weights are those of the labels too.
RowMix draw_mix(const Mixers& mixers, const Shape& shape, Random random);

/// Adds a label of that field to a soft one. Throws ConfigError for a class that this lacks.
void add_label(const dataset::Field& field, const std::string& label, float weight,
               std::span<float> soft);

}  // namespace stoker::stream
