#pragma once

#include <memory>
#include <set>

#include "proto/protocol.pb.h"
#include "server/stream/batch_writer.h"
#include "server/stream/missing_objects.h"
#include "server/stream/neighbour_reads.h"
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

  /// A sample is loaded in so many parts, each of which may be borrowed. Where reads are cheap, it
  /// is all one. Otherwise its image, its mask and each range of its record is a part.
  int parts() const { return parts_; }
  /// None if the sample lacks that part.
  std::optional<storage::Source> source_of(std::int64_t sample, int part) const;
  bool is_worth_borrowing(const storage::Source& source, int part) const;
  bool is_cached(const storage::Source& source, int part) const {
    return sources_.has(source, digests_of(part));
  }
  /// Whether loading a sample will also fetch those beside it in its shard.
  bool reads_neighbours() const { return neighbour_reads_.pays(); }
  /// The step that waits for storage. `lent` is the part's source, if a peer has given it. Throws
  /// SampleError with the path.
  RowInputs load_part(std::int64_t sample, int part, cache::Loaded* lent = nullptr,
                      std::shared_ptr<storage::MergedRead> merged = nullptr) const;
  /// Puts together what load_part() has given for each part.
  RowInputs join_parts(std::int64_t sample, const std::function<RowInputs(int)>& take) const;
  RowInputs load(std::int64_t sample) const {
    return join_parts(sample, [&](int part) { return load_part(sample, part); });
  }
  /// With the trainer's pixels in the place of the sample's file.
  RowInputs load(const proto::Substitute& substitute) const;
  /// A sample that is inspected also tells of the traps that other transforms would meet.
  struct Inspection {
    Shape decoded;
    std::set<std::int32_t> mask_classes;
  };
  /// The step that computes. Its pictures hold until this thread executes another program. Throws
  /// SampleError or ConfigError, with the path.
  Rendered render(std::int64_t sample, RowInputs& inputs, const Random& random,
                  Inspection* inspection = nullptr) const;
  /// The random numbers of the sample at that position.
  Random random_at(std::int64_t epoch, std::int64_t position,
                   std::optional<std::uint64_t> pass_seed = std::nullopt) const;

 private:
  template <class Action>
  auto naming(std::int64_t sample, const Action& action) const;
  /// How many parts are files: the image and the mask. They come first.
  int file_parts() const;
  cache::PixelDigests digests_of(int part) const {
    return part == 0 && dataset_->schema().has_files() ? digests_ : cache::PixelDigests();
  }
  cache::Loaded load_source(std::int64_t sample, int part, const storage::Source& source) const;
  void plan_and_execute(std::int64_t sample, const RowInputs& inputs, Random random,
                        Inspection* inspection, Rendered& rendered) const;

  proto::Pipeline spec_;
  std::shared_ptr<const dataset::Dataset> dataset_;
  /// None for a dataset without images.
  std::optional<transform::ProgramPlanner> planner_;
  proto::Decoding image_decoding_;
  cache::PixelDigests digests_;
  cache::SourceCache sources_;
  /// Masks and records go through the cache too.
  bool is_split_ = false;
  int parts_ = 1;
  mutable NeighbourReads neighbour_reads_{*dataset_, sources_, digests_};
  mutable std::array<MissingObjects, 2> missing_images_and_masks_;
  std::shared_ptr<const BatchWriter> writer_;
};

}  // namespace stoker::stream
