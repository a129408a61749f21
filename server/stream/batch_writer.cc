#include "server/stream/batch_writer.h"

#include "common/fail.h"
#include "server/augment/finish.h"
#include "server/augment/mixing.h"
#include "server/augment/touch_up.h"
#include "server/augment/validation.h"
#include "server/system/effort.h"

namespace stoker {
namespace {

bool erases_floats(const Transforms& transforms);

bool any_erases_floats(const google::protobuf::RepeatedPtrField<proto::Steps>& branches) {
  return std::ranges::any_of(branches,
                             [](const auto& steps) { return erases_floats(steps.transforms()); });
}

bool erases_floats(const Transforms& transforms) {
  return std::ranges::any_of(transforms, [](const proto::Transform& transform) {
    return transform.erase().stage() != proto::Transform::Erase::LEVELS ||
           any_erases_floats(transform.choice().branches());
  });
}

std::uint8_t* row_of(const ArrayLayout& array, int row, std::uint8_t* batch) {
  return batch + array.offset_bytes + row * (array.size_bytes() / array.shape[0]);
}

}  // namespace

BatchWriter::BatchWriter(const proto::Pipeline& spec, const Schema& schema, const Shapes& shapes)
    : schema_(schema),
      has_views_(!spec.views().empty()),
      is_unfinished_(spec.finish_on_device()),
      narrows_masks_(spec.narrow_masks()),
      mixes_(!spec.mixers().empty()),
      has_touches_(mixes_ || erases_floats(spec.transforms()) || any_erases_floats(spec.views())),
      fields_(schema.fields) {
  for (const Shape& shape : std::span(shapes).first(shapes.size() - (schema.has_masks ? 1 : 0))) {
    // Checked here even where the client will apply it.
    const Finishing finishing = make_finishing(spec.finish(), shape.channels);
    finishings_.push_back(is_unfinished_ ? Finishing() : finishing);
  }
  if (!mixes_) return;
  if (shapes.size() != 1 || has_views_) {
    throw ConfigError("MixUp and CutMix need one image in a sample, and no views or mask");
  }
  fields_ = {validate(spec.mixers(), schema, static_cast<DType>(spec.finish().dtype()))};
}

std::vector<ArrayLayout> BatchWriter::layout(const Shapes& shapes, int rows) const {
  std::vector<ArrayLayout> arrays;
  for (const Finishing& finishing : finishings_) {
    const Shape& shape = shapes[arrays.size()];
    arrays.push_back({.name = has_views_ ? fmt::format("view{}", arrays.size()) : "image",
                      .dtype = finishing.dtype,
                      .shape = {rows, shape.channels, shape.height, shape.width},
                      .channels_last = finishing.channels_last,
                      .unfinished = is_unfinished_,
                      .has_touches = is_unfinished_ && has_touches_});
  }
  if (schema_.has_masks) {
    arrays.push_back({.name = "mask",
                      .dtype = narrows_masks_ ? DType::kUint8 : DType::kInt64,
                      .shape = {rows, shapes.back().height, shapes.back().width},
                      .is_narrowed = narrows_masks_});
  }
  for (const Field& field : fields_) {
    auto& shape = arrays.emplace_back(ArrayLayout{field.name, field.dtype, field.shape}).shape;
    shape.insert(shape.begin(), rows);
  }
  pack(arrays);
  return arrays;
}

void BatchWriter::write(const Rendered& sample, const Partner& partner,
                        const std::vector<ArrayLayout>& layout, int row,
                        std::uint8_t* batch) const {
  const StageTimer timer(Stage::kFinish);
  auto array = layout.begin();
  for (std::size_t view = 0; view < finishings_.size(); ++view) {
    write_image(view, sample, partner, *array++, row, batch);
  }
  if (schema_.has_masks) {
    const ImageView& mask = sample.pictures.back().image;
    std::uint8_t* out = row_of(*array++, row, batch);
    if (narrows_masks_) {
      std::copy_n(mask.data, mask.shape.pixels(), out);
    } else {
      std::copy_n(mask.data, mask.shape.pixels(), reinterpret_cast<std::int64_t*>(out));
    }
  }
  if (mixes_) {
    const std::span soft(reinterpret_cast<float*>(row_of(*array, row, batch)), array->shape[1]);
    std::ranges::fill(soft, 0);
    if (partner.sample != nullptr) {
      add_label(schema_.fields[0], partner.sample->fields, partner.mix.partner_weight, soft);
    }
    add_label(schema_.fields[0], sample.fields, partner.mix.own_weight, soft);
    return;
  }
  const char* values = sample.fields.data();
  for (const Field& field : fields_) {
    std::memcpy(row_of(*array++, row, batch), values, field.size_bytes());
    values += field.size_bytes();
  }
}

void BatchWriter::write_image(std::size_t view, const Rendered& sample, const Partner& partner,
                              const ArrayLayout& array, int row, std::uint8_t* batch) const {
  thread_local Buffer scratch;
  const Rendered::Picture& own = sample.pictures[view];
  const Rendered::Picture& other = partner.sample != nullptr ? partner.sample->pictures[view] : own;
  const Touch touch{own.erasure, partner.mix, partner.sample != nullptr ? partner.row : row};
  std::uint8_t* out = row_of(array, row, batch);
  if (!is_unfinished_) {
    finish_touched(own.image, touch, other.image, other.erasure, finishings_[view], scratch, out);
    return;
  }
  finish_image(own.image, finishings_[view], scratch, out);
  if (array.has_touches) {
    std::memcpy(batch + array.offset_bytes - array.touches_bytes() + row * sizeof touch, &touch,
                sizeof touch);
  }
}

}  // namespace stoker
