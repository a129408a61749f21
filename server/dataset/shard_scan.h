#pragma once

// WebDataset's grouping: members whose names agree up to the first dot after the last slash are one
// sample, and the rest of a name is the member's extension. Calls throw SampleError with the cause
// but not the shard's path.

#include <string>

#include "proto/listing.pb.h"
#include "server/storage/large_file.h"

namespace stoker::dataset {

/// Which of a sample's members are taken.
struct MemberChoice {
  /// Empty for the one with a plain image extension.
  std::string image;
  /// An extension, "json:KEY", or "none".
  std::string label;

  bool takes_captions() const { return label == "txt" || label.ends_with(".txt"); }
};

/// The label that the shard's first sample suggests. Empty if it has no sample.
std::string guess_label(const storage::LargeFile& shard, const std::string& image);
/// Its stamp is left unset.
proto::ShardScan scan_shard(const storage::LargeFile& shard, const MemberChoice& choice);

}  // namespace stoker::dataset
