#pragma once

#include <memory>

#include "proto/protocol.pb.h"
#include "server/stream/batch_writer.h"
#include "server/stream/row_inputs.h"
#include "server/transform/program_planner.h"

namespace stoker::stream {

/// Turns a dataset's sample numbers into what a batch's rows hold: it loads a sample's sources,
/// plans its program, and has that executed. Any thread may use it.
class SamplePipeline {
 public:
  /// This daemon has that rank among so many that lend to each other. Throws ConfigError.
  SamplePipeline(proto::Pipeline spec, std::shared_ptr<const dataset::Dataset> dataset,
                 cache::Cache& cache, int rank, int daemons);
  SamplePipeline(const SamplePipeline&) = delete;
  SamplePipeline& operator=(const SamplePipeline&) = delete;

  const proto::Pipeline& spec() const { return spec_; }
  const dataset::Dataset& dataset() const { return *dataset_; }
  const std::shared_ptr<const BatchWriter>& writer() const { return writer_; }
  const cache::SourceCache& sources() const { return sources_; }
  bool borrows() const { return sources_.policy().daemons > 1; }

  std::optional<storage::Source> source_to_borrow(std::int64_t sample) const;
  /// The step that waits for storage. `lent` is the image's file, if a peer has given it. Throws
  /// SampleError with the path.
  RowInputs load(std::int64_t sample, cache::Loaded* lent = nullptr) const;
  /// With the trainer's pixels in the place of the sample's file.
  RowInputs load(const proto::Substitute& substitute) const;
  /// A sample that is inspected also tells of the traps that other transforms would meet.
  struct Inspection {
    Shape decoded;
  };
  /// The step that computes. Its pictures hold until this thread executes another program. Throws
  /// SampleError or ConfigError, with the path.
  Rendered render(std::int64_t sample, RowInputs& inputs, const Random& random,
                  Inspection* inspection = nullptr) const;
  /// The numbers of the sample at that position.
  Random random_at(std::int64_t epoch, std::int64_t position,
                   std::optional<std::uint64_t> pass_seed = std::nullopt) const;

 private:
  template <class Action>
  auto naming(std::int64_t sample, const Action& action) const;
  void plan_and_execute(std::int64_t sample, const RowInputs& inputs, Random random,
                        Inspection* inspection, Rendered& rendered) const;

  proto::Pipeline spec_;
  std::shared_ptr<const dataset::Dataset> dataset_;
  /// None for a dataset without images.
  std::optional<transform::ProgramPlanner> planner_;
  proto::Decoding image_decoding_;
  cache::PixelDigests digests_;
  cache::SourceCache sources_;
  std::shared_ptr<const BatchWriter> writer_;
};

}  // namespace stoker::stream
