#pragma once

#include "proto/protocol.pb.h"
#include "server/stream/batch_writer.h"
#include "server/stream/row_inputs.h"

namespace stoker::stream {

/// A program that a client has sent. It takes the same steps as a SamplePipeline's sample, but for
/// the planning. Any thread may use it.
class ClientProgram {
 public:
  /// All three must outlast it. Throws ConfigError if the program is not valid.
  ClientProgram(const proto::Program& program, const cache::SourceCache& sources,
                Bytes attached = {});

  /// For the policy of the cache that they use. Whether pixels fit is judged for each dataset, and
  /// a Python dataset is known only by its size.
  static cache::PixelDigests cache_variants(std::uint64_t dataset_size) {
    return {2 * dataset_size + 1, 2 * dataset_size + 2};
  }

  /// The location of its first source, for messages.
  std::string name() const;
  const std::vector<program::Output>& outputs() const { return outputs_; }
  /// Its outputs, as "output0", "output1" and so on.
  BatchWriter::Contents contents() const;

  std::optional<storage::Source> source_to_borrow() const;
  RowInputs load(cache::Loaded* lent = nullptr) const;
  Rendered render(const RowInputs& inputs) const;

 private:
  template <class Action>
  auto naming(const Action& action) const;
  /// Empty for the first.
  std::string label_of(int input) const;

  const proto::Program& program_;
  const cache::SourceCache& sources_;
  Bytes attached_;
  std::vector<program::Output> outputs_;
};

using ProgramMessages = google::protobuf::RepeatedPtrField<proto::Program>;

/// One batch's. Throws ConfigError, also if there are none or too many.
std::vector<ClientProgram> checked_programs(const ProgramMessages& programs,
                                            const cache::SourceCache& sources, Bytes attached = {});

}  // namespace stoker::stream
