#include "server/dataset/shard_scan.h"

#include <google/protobuf/struct.pb.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <unordered_map>

#include "common/fail.h"
#include "common/json.h"
#include "common/text.h"
#include "server/dataset/folder_scan.h"
#include "server/dataset/labels.h"
#include "server/dataset/tar.h"

namespace stoker::dataset {
namespace {

using google::protobuf::Value;

constexpr std::int64_t kMaxLabelBytes = 1 << 20;

struct Member : TarMember {
  std::string extension;
};
using Sample = std::vector<Member>;

/// In the order of their first members, without hidden ones.
std::vector<Sample> samples_in(const storage::LargeFile& shard) {
  std::vector<Sample> samples;
  std::unordered_map<std::string, std::size_t> by_key;
  for (const TarMember& member : list_tar(shard)) {
    const std::size_t base = member.name.rfind('/') + 1;
    const std::size_t dot = member.name.find('.', base);
    if (dot == base || dot == std::string::npos) continue;
    const auto [place, is_new] = by_key.emplace(member.name.substr(0, dot), samples.size());
    if (is_new) samples.emplace_back();
    samples[place->second].push_back({member, member.name.substr(dot + 1)});
  }
  return samples;
}

/// An empty extension stands for any plain one of an image. Null if there is none.
const Member* find_member(const Sample& sample, const std::string& extension) {
  const Member* found = nullptr;
  for (const Member& member : sample) {
    const bool is_plain_image =
        member.extension.find('.') == std::string::npos && has_image_extension(member.name);
    if (extension.empty() ? !is_plain_image : !boost::iequals(member.extension, extension))
      continue;
    if (found != nullptr) {
      fail<SampleError>("{} and {} belong to one sample; rename one, or choose with image=",
                        found->name, member.name);
    }
    found = &member;
  }
  return found;
}

std::string read_text(const storage::LargeFile& shard, const Member& member) {
  if (member.size_bytes > kMaxLabelBytes) {
    fail<SampleError>("{} is over the limit of {} bytes for a label", member.name, kMaxLabelBytes);
  }
  const std::string text = shard.read(member.offset_bytes, member.size_bytes);
  return boost::trim_copy(std::string(without_bom(text)));
}

/// Empty if the value is no label.
std::string label_text(const Value& value, bool may_be_list = true) {
  if (value.has_number_value()) return fmt::format("{}", value.number_value());
  if (value.has_bool_value()) return value.bool_value() ? "1" : "0";
  if (!value.has_list_value() || !may_be_list) return value.string_value();
  std::string cells;
  for (const Value& element : value.list_value().values()) {
    cells += label_text(element, false) + kCellSeparator;
  }
  return cells.substr(0, cells.size() - 1);
}

std::string json_label(const storage::LargeFile& shard, const Member& member,
                       const std::string& key) {
  Value value;
  if (!from_json(read_text(shard, member), value)) fail<SampleError>("{} is not JSON", member.name);
  if (!value.has_struct_value()) return key.empty() ? label_text(value) : "";
  const auto& fields = value.struct_value().fields();
  const auto found = fields.find(key.empty() ? "label" : key);
  return found == fields.end() ? "" : label_text(found->second);
}

void add_label(const storage::LargeFile& shard, const Sample& sample, const MemberChoice& choice,
               proto::ShardScan& scan) {
  const std::size_t colon = std::min(choice.label.find(':'), choice.label.size());
  const std::string extension = choice.label.substr(0, colon);
  const std::string key = choice.label.substr(std::min(colon + 1, choice.label.size()));
  const Member* member = find_member(sample, extension);
  if (member == nullptr) {
    fail<SampleError>("{} has no .{} beside it; add one, or choose with label=", sample[0].name,
                      extension);
  }
  if (choice.takes_captions()) {
    scan.add_extents(member->offset_bytes);
    scan.add_extents(member->size_bytes);
    return;
  }
  const std::string text =
      extension.ends_with("json") ? json_label(shard, *member, key) : read_text(shard, *member);
  if (text.empty() || text.find('\0') != std::string::npos) {
    fail<SampleError>("{} holds no label{}", member->name, key.empty() ? "" : " under " + key);
  }
  scan.mutable_labels()->append(text).push_back('\0');
}

}  // namespace

std::string guess_label(const storage::LargeFile& shard, const std::string& image) {
  for (const Sample& sample : samples_in(shard)) {
    if (find_member(sample, image) == nullptr) continue;
    if (find_member(sample, "cls") != nullptr) return "cls";
    const Member* json = find_member(sample, "json");
    if (json != nullptr && !json_label(shard, *json, "").empty()) return "json";
    if (find_member(sample, "txt") != nullptr) return "txt";
    if (json == nullptr) return "none";
    fail<SampleError>("{} has no \"label\"; pass label=\"json:KEY\", or label=\"none\"",
                      json->name);
  }
  return "";
}

proto::ShardScan scan_shard(const storage::LargeFile& shard, const MemberChoice& choice) {
  proto::ShardScan scan;
  for (const Sample& sample : samples_in(shard)) {
    const Member* image = find_member(sample, choice.image);
    for (const Member& member : sample) {
      const bool is_image = has_image_extension(member.name);
      if (image == nullptr && (is_image || member.extension == "cls")) {
        fail<SampleError>(
            "{} belongs to no image: a sample's name ends at the first dot, and its image has the "
            "extension {}; rename it, or choose with image=",
            member.name, choice.image.empty() ? ".jpg, .png or the like" : "." + choice.image);
      }
      if (is_image && &member != image && choice.image.empty()) scan.set_ignored(member.name);
    }
    if (image == nullptr) continue;
    scan.mutable_names()->append(image->name).push_back('\0');
    scan.add_extents(image->offset_bytes);
    scan.add_extents(image->size_bytes);
    if (choice.label != "none") {
      add_label(shard, sample, choice, scan);
    } else if (scan.unused_label().empty()) {
      for (const char* extension : {"txt", "json", "cls"}) {
        const auto is_label = [&](const Member& member) {
          return boost::iequals(member.extension, extension);
        };
        const auto label = std::ranges::find_if(sample, is_label);
        if (label != sample.end()) scan.set_unused_label(label->name);
      }
    }
  }
  return scan;
}

}  // namespace stoker::dataset
