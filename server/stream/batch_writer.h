#pragma once

#include <vector>

#include "common/ring_layout.h"
#include "proto/pipeline.pb.h"
#include "server/dataset/dataset.h"
#include "server/stream/rendered.h"

namespace stoker {

/// Lays out a pipeline's batches, and writes samples into them. Any thread may use it.
class BatchWriter {
 public:
  /// Whom a row is mixed with. The default is nobody.
  struct Partner {
    const Rendered* sample = nullptr;
    int row = 0;
    Mix mix;
  };

  /// The shapes are those of a sample's pictures. Throws ConfigError.
  BatchWriter(const proto::Pipeline& spec, const Schema& schema, const Shapes& shapes);

  std::vector<ArrayLayout> layout(const Shapes& shapes, int rows) const;
  void write(const Rendered& sample, const Partner& partner, const std::vector<ArrayLayout>& layout,
             int row, std::uint8_t* batch) const;

 private:
  void write_image(std::size_t view, const Rendered& sample, const Partner& partner,
                   const ArrayLayout& array, int row, std::uint8_t* batch) const;

  const Schema& schema_;
  bool has_views_;
  bool is_unfinished_;
  bool narrows_masks_;
  bool mixes_;
  bool has_touches_;
  /// For each view.
  std::vector<Finishing> finishings_;
  /// As they are in the batch.
  std::vector<Field> fields_;
};

}  // namespace stoker
