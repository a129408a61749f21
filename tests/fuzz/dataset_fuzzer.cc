// An input is opened as each kind of file that holds many samples: .npy, tokens, IDX and tar.

#include <cstdlib>

#include "server/dataset/registry.h"
#include "server/dataset/shard_scan.h"
#include "stoker/error.h"
#include "tests/fuzz/memory_file.h"

namespace stoker::dataset {
namespace {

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

/// A shard has the same samples whether it is read in one pass, as from a server, or with seeks.
void compare_scans(const MemoryFile& file, Bytes content, const MemberChoice& choice) try {
  const storage::LargeFile shard(file.path());
  const auto check_kept = [&](storage::Range range, Bytes kept) {
    if (!std::ranges::equal(kept, content.subspan(range.offset_bytes, range.size_bytes)))
      std::abort();
  };
  const proto::ShardScan remote = scan_remote_shard(shard, choice, check_kept);
  if (remote.names().empty()) return;
  const proto::ShardScan local = scan_shard(shard, choice.with_label(remote.label()));
  if (remote.names() != local.names() || remote.labels() != local.labels() ||
      !std::ranges::equal(remote.extents(), local.extents())) {
    std::abort();
  }
} catch (const SampleError&) {
  return;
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
  compare_scans(file, content, {});
  compare_scans(file, content, {.label = "json:label", .text = "txt"});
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
