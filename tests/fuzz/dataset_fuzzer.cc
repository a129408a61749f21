// An input is opened as each kind of file that holds many samples: .npy, tokens, IDX and tar.

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdlib>

#include "common/descriptor.h"
#include "server/dataset/registry.h"
#include "stoker/error.h"

namespace stoker::dataset {
namespace {

class MemoryFile {
 public:
  explicit MemoryFile(Bytes content) : file_(memfd_create("input", 0)) {
    if (write(file_.get(), content.data(), content.size()) != std::ssize(content)) std::abort();
  }
  std::string path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

 private:
  Descriptor file_;
};

/// What opens must also be readable, with records of the size that its schema names.
void check(const proto::Dataset& spec) {
  std::shared_ptr<Dataset> dataset;
  try {
    Progress progress;
    dataset = open_dataset(spec, {false, progress});
  } catch (const ConfigError&) {
    return;
  }
  std::size_t fields_bytes = 0;
  for (const Field& field : dataset->schema().fields) fields_bytes += field.size_bytes();
  for (const std::int64_t sample : {std::int64_t{0}, dataset->size() - 1}) {
    if (dataset->read_record(sample, {}).fields.size() != fields_bytes) std::abort();
    if (dataset->schema().has_files()) dataset->image(sample).read();
  }
}

void check_all(Bytes content) {
  const MemoryFile file(content);
  proto::Dataset spec;
  spec.mutable_arrays()->add_files(file.path());
  for (const bool has_images : {false, true}) {
    spec.mutable_arrays()->set_has_images(has_images);
    check(spec);
  }
  spec.mutable_tokens()->add_files(file.path());
  spec.mutable_tokens()->set_seq_len(3);
  if (content.size() % 4 == 0) spec.mutable_tokens()->set_dtype(proto::UINT16);
  check(spec);
  spec.mutable_web_dataset()->add_shards(file.path());
  check(spec);
  static const MemoryFile kLabels(bytes_of({"\0\0\x08\x01\0\0\0\x02\x01\x02", 10}));
  spec.mutable_idx()->set_images(file.path());
  spec.mutable_idx()->set_labels(kLabels.path());
  check(spec);
}

}  // namespace
}  // namespace stoker::dataset

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  stoker::dataset::check_all({data, size});
  return 0;
}
