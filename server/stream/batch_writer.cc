#include "server/stream/batch_writer.h"

#include "common/fail.h"
#include "server/ops/erase_mix.h"
#include "server/ops/finish.h"
#include "server/program/mask.h"
#include "server/stream/collator.h"
#include "server/system/sample_stats.h"

namespace stoker::stream {

BatchWriter::BatchWriter(const proto::Pipeline& spec, Contents contents)
    : contents_(std::move(contents)),
      is_unfinished_(spec.finish_on_device()),
      narrows_masks_(spec.narrow_masks() &&
                     std::ranges::any_of(contents_.outputs, &program::Output::is_mask)),
      erases_or_mixes_(!spec.mixers().empty()),
      mixers_(spec.mixers()),
      seed_(spec.augment_seed()),
      salt_(spec.augment_salt()),
      rank_(spec.share().rank()),
      fields_(contents_.fields) {
  for (const program::Output& output : contents_.outputs) {
    if (output.shape.channels > kMaxChannels)
      throw ConfigError("an output with alpha needs a collation");
    expected_shapes_.push_back(output.shape);
    // Checked here even where the client will apply it.
    const Finishing finishing =
        output.is_mask ? Finishing() : make_finishing(spec.finish(), output.shape.channels);
    if (output.may_be_erased && finishing.dtype == DType::kUint8) {
      throw ConfigError("erasing finished values needs a floating dtype");
    }
    erases_or_mixes_ = erases_or_mixes_ || output.may_be_erased;
    finishings_.push_back(is_unfinished_ ? Finishing() : finishing);
  }
  if (!mixes()) return;
  if (contents_.outputs.size() != 1 || !spec.views().empty()) {
    throw ConfigError("MixUp and CutMix need one image in a sample, and no views or mask");
  }
  fields_ = {mixed_label(mixers_, contents_.fields, static_cast<DType>(spec.finish().dtype()))};
}

RowMix BatchWriter::draw_mix(Cursor batch, const Shape& shape) const {
  // Apart from the samples' own random numbers.
  constexpr std::uint64_t kMixSalt = std::uint64_t{1} << 62;
  return stream::draw_mix(
      mixers_, shape,
      Random(seed_, salt_ ^ kMixSalt, is_seed_of_pass_ ? 0 : batch.epoch, batch.consumed + rank_));
}

std::shared_ptr<const BatchWriter> BatchWriter::with_pass_seed(std::uint64_t seed) const {
  auto copy = std::make_shared<BatchWriter>(*this);
  copy->seed_ = seed;
  copy->is_seed_of_pass_ = true;
  return copy;
}

bool BatchWriter::fits(const Rendered& sample, const Shapes& shapes) const {
  if (collator_) return true;
  if (sample.pictures.size() != shapes.size()) return false;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    Shape own = sample.pictures[i].image.shape;
    if (contents_.outputs[i].is_mask) own.channels = shapes[i].channels;
    if (own != shapes[i]) return false;
  }
  return true;
}

std::size_t BatchWriter::outputs_before_fields() const {
  const auto& outputs = contents_.outputs;
  return outputs.size() - (!outputs.empty() && outputs.back().is_mask ? 1 : 0);
}

std::vector<ArrayLayout> BatchWriter::layout(const Shapes& shapes, int rows) const {
  if (collator_) return collator_->layout();
  std::vector<ArrayLayout> arrays;
  for (std::size_t i = 0; i < finishings_.size(); ++i) {
    const Shape& shape = shapes[i];
    if (contents_.outputs[i].is_mask) {
      const bool is_narrowed = narrows_masks_ && shape.channels == 1;
      arrays.push_back({.name = contents_.names[i],
                        .dtype = is_narrowed ? DType::kUint8 : DType::kInt64,
                        .shape = {rows, shape.height, shape.width},
                        .is_narrowed = is_narrowed});
    } else {
      arrays.push_back({.name = contents_.names[i],
                        .dtype = finishings_[i].dtype,
                        .shape = {rows, shape.channels, shape.height, shape.width},
                        .channels_last = finishings_[i].channels_last,
                        .unfinished = is_unfinished_,
                        .has_params = is_unfinished_ && erases_or_mixes_});
    }
  }
  for (const dataset::Field& field : fields_) {
    auto& shape = arrays.emplace_back(ArrayLayout{field.name, field.dtype, field.shape}).shape;
    shape.insert(shape.begin(), rows);
  }
  std::rotate(arrays.begin() + static_cast<std::ptrdiff_t>(outputs_before_fields()),
              arrays.end() - std::ssize(fields_), arrays.end());
  pack(arrays);
  return arrays;
}

void BatchWriter::write(const Rendered& sample, const Partner& partner,
                        const std::vector<ArrayLayout>& layout, int row,
                        std::uint8_t* batch) const {
  if (collator_) return collator_->write(sample, row, batch);
  const system::StageTimer timer(system::Stage::kFinish);
  const std::size_t first_field = outputs_before_fields();
  for (std::size_t i = 0; i < finishings_.size(); ++i) {
    const ArrayLayout& array = i < first_field ? layout[i] : layout.back();
    const ImageView& image = sample.pictures[i].image;
    if (!contents_.outputs[i].is_mask) {
      write_image(i, sample, partner, array, row, batch);
    } else if (array.is_narrowed) {
      std::copy_n(image.data, image.shape.pixels(), array.row(batch, row));
    } else {
      program::widen_classes(image, reinterpret_cast<std::int64_t*>(array.row(batch, row)));
    }
  }
  const ArrayLayout* array = layout.data() + first_field;
  if (mixes()) {
    const std::span soft(reinterpret_cast<float*>(array->row(batch, row)), array->shape[1]);
    std::ranges::fill(soft, 0);
    if (partner.sample != nullptr) {
      add_label(contents_.fields[0], partner.sample->fields, partner.mix.partner_weight, soft);
    }
    add_label(contents_.fields[0], sample.fields, partner.mix.own_weight, soft);
    return;
  }
  const char* values = sample.fields.data();
  for (const dataset::Field& field : fields_) {
    std::memcpy(array++->row(batch, row), values, field.size_bytes());
    values += field.size_bytes();
  }
}

void BatchWriter::write_image(std::size_t output, const Rendered& sample, const Partner& partner,
                              const ArrayLayout& array, int row, std::uint8_t* batch) const {
  thread_local Buffer scratch;
  const program::Picture& own = sample.pictures[output];
  const program::Picture& other =
      partner.sample != nullptr ? partner.sample->pictures[output] : own;
  const EraseMixParams params{own.erasure, partner.mix,
                              partner.sample != nullptr ? partner.row : row};
  std::uint8_t* out = array.row(batch, row);
  if (!is_unfinished_) {
    ops::finish_erased_mixed(own.image, params, other.image, other.erasure, finishings_[output],
                             scratch, out);
    return;
  }
  ops::finish_image(own.image, finishings_[output], scratch, out);
  if (array.has_params) {
    std::memcpy(batch + array.offset_bytes - array.params_bytes() + row * sizeof params, &params,
                sizeof params);
  }
}

}  // namespace stoker::stream
