#pragma once

#include <memory>
#include <vector>

#include "common/finishing.h"
#include "common/ring_layout.h"
#include "proto/pipeline.pb.h"
#include "server/cache/sample_source.h"

namespace stoker {

/// Turns sample numbers into the rows of "image" and "label" arrays. Any thread may use it.
class ImagePipeline {
 public:
  /// This daemon has that rank among so many that lend to each other. Throws ConfigError.
  ImagePipeline(proto::Pipeline spec, const std::shared_ptr<SampleStore>& store, Cache& cache,
                int rank, int daemons);
  ImagePipeline(const ImagePipeline&) = delete;
  ImagePipeline& operator=(const ImagePipeline&) = delete;

  const proto::Pipeline& spec() const { return spec_; }
  const Dataset& dataset() const { return source_.dataset(); }
  const SampleSource& source() const { return source_; }
  bool reads_files() const { return !dataset().pixels(0); }
  bool borrows() const { return borrows_ && reads_files(); }
  /// The width is 0 if only the images can tell.
  const Shape& expected_shape() const { return expected_shape_; }
  std::vector<ArrayLayout> layout(const Shape& shape, int rows) const;

  /// Both throw SampleError with the path; render() also ConfigError. Its result holds until this
  /// thread calls it again.
  Loaded load(std::int64_t sample) const;
  ImageView render(std::int64_t sample, const Loaded& loaded, std::int64_t epoch,
                   std::int64_t position, Shape* decoded = nullptr) const;
  void write(std::int64_t sample, const ImageView& image, const std::vector<ArrayLayout>& layout,
             int row, std::uint8_t* batch) const;

 private:
  template <class Action>
  auto naming(std::int64_t sample, const Action& action) const;

  SampleSource::Keeping keeping(std::int64_t samples, int rank, int daemons) const;
  SampleSource::Form form_after(int transforms) const;

  proto::Pipeline spec_;
  Shape expected_shape_;
  bool borrows_;
  /// For each form in which pixels may be kept, how many of the transforms it has been through.
  std::vector<int> forms_;
  SampleSource source_;
  Finishing finishing_;
};

}  // namespace stoker
