#pragma once

#include <vector>

#include "common/ring_layout.h"
#include "common/schedule.h"
#include "server/program/validation.h"
#include "server/stream/mixing.h"
#include "server/stream/rendered.h"

namespace stoker::stream {

class Collator;

/// Lays out batches, and finishes samples into them. Any thread may use it.
class BatchWriter {
 public:
  /// What each row has.
  struct Contents {
    std::vector<program::Output> outputs;
    /// Of the outputs' arrays.
    std::vector<std::string> names;
    std::vector<dataset::Field> fields;
    bool has_captions = false;
  };

  /// Whom a row is mixed with. The default is nobody.
  struct Partner {
    const Rendered* sample = nullptr;
    int row = 0;
    RowMix mix;
  };

  /// `spec` says how to finish and mix. Throws ConfigError.
  BatchWriter(const proto::Pipeline& spec, Contents contents);
  /// For a batch whose client has laid it out. It needs no shapes, and its rows may differ in them.
  explicit BatchWriter(std::shared_ptr<const Collator> collator) : collator_(std::move(collator)) {}

  /// Whether the sample can be written into a batch that is laid out for those shapes.
  bool fits(const Rendered& sample, const Shapes& shapes) const;

  /// Of a row's pictures, as far as they are known in advance.
  const Shapes& expected_shapes() const { return expected_shapes_; }
  bool has_captions() const { return contents_.has_captions; }
  bool mixes() const { return !mixers_.empty(); }
  /// Whether no row can be written before all are made. Masks go to a GPU as bytes only if all fit.
  bool needs_all_rows() const { return mixes() || narrows_masks_; }
  RowMix draw_mix(Cursor batch, const Shape& shape) const;
  /// A copy whose mixing follows from that seed, whatever the epoch.
  std::shared_ptr<const BatchWriter> with_pass_seed(std::uint64_t seed) const;

  std::vector<ArrayLayout> layout(const Shapes& shapes, int rows) const;
  void write(const Rendered& sample, const Partner& partner, const std::vector<ArrayLayout>& layout,
             int row, std::uint8_t* batch) const;

 private:
  void write_image(std::size_t output, const Rendered& sample, const Partner& partner,
                   const ArrayLayout& array, int row, std::uint8_t* batch) const;
  /// In a batch, the images come first, then the labels, and then the mask.
  std::size_t outputs_before_fields() const;

  std::shared_ptr<const Collator> collator_;
  Contents contents_;
  Shapes expected_shapes_;
  bool is_unfinished_ = false;
  bool narrows_masks_ = false;
  bool erases_or_mixes_ = false;
  Mixers mixers_;
  std::uint64_t seed_ = 0;
  bool is_seed_of_pass_ = false;
  std::uint64_t salt_ = 0;
  int rank_ = 0;
  /// For each output.
  std::vector<Finishing> finishings_;
  /// As they are in the batch.
  std::vector<dataset::Field> fields_;
};

}  // namespace stoker::stream
