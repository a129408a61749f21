#include "client/src/description/pipeline_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <fstream>

#include "common/fail.h"
#include "common/location.h"
#include "common/text.h"
#include "common/versions.h"

namespace stoker {
namespace {

using google::protobuf::TextFormat;

constexpr std::size_t kMaxBytes = 1 << 20;

struct FirstError final : google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int /*column*/, const std::string& message) override {
#else
  void RecordError(int line, int /*column*/, absl::string_view message) override {
#endif
    if (text.empty()) text = fmt::format("line {}: {}", line + 1, std::string(message));
  }

  std::string text;
};

std::string read_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxBytes + 1, '\0');
  if (!file || file.read(text.data(), std::ssize(text)).bad()) {
    fail<ConfigError>("cannot read {}: {}", path.string(), errno_text());
  }
  text.resize(file.gcount());
  if (text.size() > kMaxBytes) {
    fail<ConfigError>("{} is over {} bytes, so it is no pipeline file", path.string(), kMaxBytes);
  }
  if (text.find('\0') != std::string::npos) {
    fail<ConfigError>("{} is binary or UTF-16; save it as UTF-8", path.string());
  }
  // Otherwise a comment would run to the end of a file whose lines end in CR alone.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  return std::string(without_bom(text));
}

/// False if only the trainer has the dataset.
bool name_on_disk(proto::Dataset& spec) {
  if (spec.has_mix())
    return std::ranges::all_of(*spec.mutable_mix()->mutable_datasets(), name_on_disk);
  if (!spec.has_image_list()) return !spec.has_given();
  spec.mutable_image_list()->clear_table_digest();
  return is_location(spec.image_list().file());
}

}  // namespace

void write_pipeline_file(const std::filesystem::path& path, const proto::Pipeline& pipeline,
                         bool pin_memory) {
  if (pipeline.dataset().has_python()) {
    fail<ConfigError>("there is no pipeline to save, because of {}",
                      pipeline.dataset().python().step());
  }
  proto::PipelineFile saved;
  saved.set_version(kPipelineFileVersion);
  if (proto::Dataset spec = pipeline.dataset(); name_on_disk(spec)) *saved.mutable_dataset() = spec;
  saved.set_grayscale(pipeline.grayscale());
  *saved.mutable_transforms() = pipeline.transforms();
  *saved.mutable_finish() = pipeline.finish();
  saved.set_batch_size(pipeline.share().batch_size());
  saved.set_shuffle(pipeline.order().kind() != proto::Order::SEQUENTIAL);
  saved.set_prefetch_factor(pipeline.prefetch_factor());
  saved.set_pin_memory(pin_memory);
  saved.set_on_gpu(pipeline.finish_on_device());
  *saved.mutable_views() = pipeline.views();
  *saved.mutable_mixers() = pipeline.mixers();
  saved.set_exif_transpose(pipeline.exif_transpose());
  saved.set_mask_fill(pipeline.mask_fill());
  saved.set_complete(true);
  std::string text;
  TextFormat::PrintToString(saved, &text);
  std::ofstream file(path);
  file << "# For `stoker check`, `preview` and `bench`, as --pipeline.\n" << text;
  file.close();
  if (!file) fail<ConfigError>("cannot write {}: {}", path.string(), errno_text());
}

proto::PipelineFile read_pipeline_file(const std::filesystem::path& path) {
  FirstError error;
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  proto::PipelineFile saved;
  // The version comes first, so it is read before any field that only a newer one has.
  const bool parsed = parser.ParseFromString(read_text(path), &saved);
  if (saved.version() > kPipelineFileVersion) {
    fail<ConfigError>("{} has version {}, and this Stoker reads up to {}; upgrade it",
                      path.string(), saved.version(), kPipelineFileVersion);
  }
  if (!parsed) fail<ConfigError>("{}, {}", path.string(), error.text);
  if (saved.version() == 0 || saved.batch_size() == 0 || saved.prefetch_factor() == 0 ||
      !saved.complete()) {
    fail<ConfigError>(
        "{} lacks version, batch_size, prefetch_factor or complete, so it is empty or cut short; "
        "write it with the loader's save_pipeline()",
        path.string());
  }
  return saved;
}

}  // namespace stoker
