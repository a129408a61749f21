#include "server/stream/client_program.h"

#include <deque>

#include "server/stream/named_errors.h"
#include "server/system/crash_note.h"

namespace stoker::stream {

ClientProgram::ClientProgram(const proto::Program& program, const cache::SourceCache& sources,
                             Bytes attached)
    : program_(program),
      sources_(sources),
      attached_(attached),
      outputs_(program::validate(program, attached)) {}

std::string ClientProgram::name() const {
  const std::string& location = program_.inputs(0).source().location();
  return location.empty() ? "an image in memory" : location;
}

std::string ClientProgram::label_of(int input) const {
  return input == 0
             ? ""
             : fmt::format("input {}, {}", input, program_.inputs(input).source().location());
}

BatchWriter::Contents ClientProgram::contents() const {
  BatchWriter::Contents contents{.outputs = outputs_};
  while (contents.names.size() < outputs_.size()) {
    contents.names.push_back(fmt::format("output{}", contents.names.size()));
  }
  return contents;
}

template <class Action>
auto ClientProgram::naming(const Action& action) const {
  const system::CrashNote note(name());
  return with_named_errors([&] { return name(); }, action);
}

std::optional<storage::Source> ClientProgram::source_to_borrow() const {
  const proto::Program::Input& input = program_.inputs(0);
  storage::Source source = storage::from_proto(input.source(), attached_);
  if (!sources_.is_worth_borrowing(source, program::pixel_digests(input))) return std::nullopt;
  return source;
}

RowInputs ClientProgram::load(cache::Loaded* lent) const {
  return naming([&] {
    RowInputs inputs;
    for (int i = 0; i < program_.inputs_size(); ++i) {
      const proto::Program::Input& input = program_.inputs(i);
      const cache::PixelDigests digests = program::pixel_digests(input);
      try {
        storage::Source source = storage::from_proto(input.source(), attached_);
        // Only the first is ever borrowed, so each node's disk has to keep the others.
        if (i > 0 && sources_.has_disk()) source.placement = sources_.policy().rank;
        inputs.files.push_back(i == 0 && lent != nullptr ? std::move(*lent)
                                                         : sources_.load(source, digests));
      } catch (const SampleError& error) {
        if (i == 0) throw;
        fail<SampleError>("{}: {}", label_of(i), error.what());
      }
      inputs.files.back().digests = digests;
    }
    return inputs;
  });
}

Rendered ClientProgram::render(const RowInputs& inputs) const {
  system::thread_stats.origin = inputs.files.front().origin;
  std::deque<program::SourceImage> images;
  std::vector<program::SourceImage*> pointers;
  for (int i = 0; i < program_.inputs_size(); ++i) {
    pointers.push_back(
        &images.emplace_back(inputs.files[i], program_.inputs(i).decoding(), sources_));
    images.back().label = label_of(i);
  }
  return {naming([&] { return program::execute(program_, pointers); })};
}

std::vector<ClientProgram> checked_programs(const ProgramMessages& programs,
                                            const cache::SourceCache& sources, Bytes attached) {
  if (programs.empty() || programs.size() > kMaxBatchSize) {
    fail<ConfigError>("a batch must have from 1 to {} programs", kMaxBatchSize);
  }
  std::vector<ClientProgram> checked;
  checked.reserve(programs.size());
  for (const proto::Program& program : programs) checked.emplace_back(program, sources, attached);
  return checked;
}

}  // namespace stoker::stream
