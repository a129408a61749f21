#pragma once

#include <memory>

#include "common/random.h"
#include "proto/pipeline.pb.h"
#include "server/cache/sample_source.h"
#include "server/stream/batch_writer.h"

namespace stoker {

/// Turns sample numbers into what a batch's rows hold. Any thread may use it.
class SamplePipeline {
 public:
  /// This daemon has that rank among so many that lend to each other. Throws ConfigError.
  SamplePipeline(proto::Pipeline spec, const std::shared_ptr<SampleStore>& store, Cache& cache,
                 int rank, int daemons);
  SamplePipeline(const SamplePipeline&) = delete;
  SamplePipeline& operator=(const SamplePipeline&) = delete;

  const proto::Pipeline& spec() const { return spec_; }
  const Dataset& dataset() const { return source_.dataset(); }
  const SampleSource& source() const { return source_; }
  const BatchWriter& writer() const { return writer_; }
  bool borrows() const { return borrows_; }
  const Shapes& expected_shapes() const { return expected_shapes_; }

  /// The steps that wait for storage, for the whole sample or all but its image file.
  /// These three throw SampleError with the path; render() also ConfigError.
  Loaded load(std::int64_t sample) const;
  Record load_record(std::int64_t sample) const;
  /// The pictures hold until this thread calls it again.
  Rendered render(std::int64_t sample, Loaded& loaded, std::int64_t epoch, std::int64_t position,
                  Shape* decoded = nullptr) const;

 private:
  template <class Action>
  auto naming(std::int64_t sample, const Action& action) const;

  /// Goes on from the transform `first`. Adds a picture for each view, or else one.
  void draw(ImageReader& image, int first, Random random, int part, Rendered& rendered) const;
  ImageView draw_mask(const Loaded& loaded, const Shape& image, Random random, int part) const;

  proto::Pipeline spec_;
  Shapes expected_shapes_;
  bool borrows_;
  SampleSource source_;
  BatchWriter writer_;
};

}  // namespace stoker
