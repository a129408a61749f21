#pragma once

// WebDataset's grouping: members whose names agree up to the first dot after the last slash are one
// sample, and the rest of a name is the member's extension. Calls throw SampleError with the cause
// but not the shard's path.

#include <functional>
#include <string>

#include "proto/listing.pb.h"
#include "server/storage/source.h"

namespace stoker::dataset {

/// Which of a sample's members are taken.
struct MemberChoice {
  /// Empty for the one with a plain image extension.
  std::string image;
  /// An extension, "json:KEY", or "none".
  std::string label;
  /// The caption's: an extension or "json:KEY". Empty for none.
  std::string text;

  /// With that label, unless it stands for a caption.
  MemberChoice with_label(const std::string& name) const;
};

/// The label that the shard's first sample suggests. Empty if it has no sample.
std::string guess_label(const storage::LargeFile& shard, const MemberChoice& choice);
/// Its stamp is left unset.
proto::ShardScan scan_shard(const storage::LargeFile& shard, const MemberChoice& choice);
/// Hears of an image or a caption that has been read anyway.
using KeepMember = std::function<void(storage::Range, Bytes)>;
/// Reads the shard once, from start to end. The choice is as the user made it, so an empty label is
/// guessed. The scan has its label and its stamp.
proto::ShardScan scan_remote_shard(const storage::LargeFile& shard, const MemberChoice& choice,
                                   const KeepMember& keep);
/// Whether scan_remote_shard() has made the scan from this version of the shard, and with that
/// label unless it is empty.
bool is_remote_scan_of(const proto::ShardScan& scan, const storage::LargeFile& shard,
                       const std::string& label);
/// From the content of the member that `text` has chosen.
std::string caption_in(std::string_view content, const std::string& text);

}  // namespace stoker::dataset
