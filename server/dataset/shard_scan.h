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
  /// The caption's: an extension or "json:KEY". Empty for none.
  std::string text;
};

/// The label that the shard's first sample suggests. Empty if it has no sample.
std::string guess_label(const storage::LargeFile& shard, const MemberChoice& choice);
/// Its stamp is left unset.
proto::ShardScan scan_shard(const storage::LargeFile& shard, const MemberChoice& choice);
/// From the content of the member that `text` has chosen.
std::string caption_in(std::string_view content, const std::string& text);

}  // namespace stoker::dataset
