#include "server/dataset/shard_scan.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <optional>
#include <unordered_map>

#include "common/cells.h"
#include "common/fail.h"
#include "common/text.h"
#include "server/dataset/digest.h"
#include "server/dataset/folder_scan.h"
#include "server/dataset/python_json.h"
#include "server/dataset/sequential_reader.h"
#include "server/dataset/tar.h"

namespace stoker::dataset {
namespace {

constexpr std::int64_t kMaxLabelBytes = 1 << 20;

struct Member : TarMember {
  std::string extension;
};
using Sample = std::vector<Member>;

/// A tar file's members, and the labels of those that were read on the way.
struct Shard {
  const storage::LargeFile& file;
  std::vector<Sample> samples;
  /// By offset.
  std::unordered_map<std::int64_t, std::string> labels;
};

/// Where its extension begins. None for a member that is hidden, or has none.
std::optional<std::size_t> dot_in(const std::string& name) {
  const std::size_t base = name.rfind('/') + 1;
  const std::size_t dot = name.find('.', base);
  return dot == base || dot == std::string::npos ? std::nullopt : std::optional(dot);
}

/// In the order of their first members.
std::vector<Sample> samples_in(const TarFile& file) {
  std::vector<Sample> samples;
  std::unordered_map<std::string, std::size_t> by_key;
  for (const TarMember& member : list_tar(file)) {
    const std::size_t dot = dot_in(member.name).value_or(0);
    if (dot == 0) continue;
    const auto [place, is_new] = by_key.emplace(member.name.substr(0, dot), samples.size());
    if (is_new) samples.emplace_back();
    samples[place->second].push_back({member, member.name.substr(dot + 1)});
  }
  return samples;
}

Shard list_members(const storage::LargeFile& file) {
  const auto read = [&](std::int64_t offset_bytes, std::size_t size_bytes) {
    return file.read(offset_bytes, size_bytes);
  };
  return {file, samples_in({file.size_bytes(), read})};
}

template <class Test>
const Member* only_member(const Sample& sample, const Test& is_wanted) {
  const Member* found = nullptr;
  for (const Member& member : sample) {
    if (!is_wanted(member)) continue;
    if (found != nullptr) {
      fail<SampleError>("{} and {} belong to one sample; rename one, or choose with image=",
                        found->name, member.name);
    }
    found = &member;
  }
  return found;
}

/// An empty extension stands for any plain one of an image, and for a GIF's or AVIF's if there is
/// no other. Null if there is none.
const Member* find_member(const Sample& sample, const std::string& extension) {
  if (!extension.empty()) {
    return only_member(
        sample, [&](const Member& member) { return boost::iequals(member.extension, extension); });
  }
  for (const auto is_image : {has_folder_extension, has_image_extension}) {
    const Member* found = only_member(sample, [&](const Member& member) {
      return member.extension.find('.') == std::string::npos && is_image(member.name);
    });
    if (found != nullptr) return found;
  }
  return nullptr;
}

/// "json:KEY" has both.
struct ExtensionAndKey {
  explicit ExtensionAndKey(const std::string& choice)
      : extension(choice.substr(0, choice.find(':'))),
        key(choice.substr(std::min(extension.size() + 1, choice.size()))) {}

  std::string extension;
  std::string key;
};

const Member& needed_member(const Sample& sample, const std::string& extension,
                            const char* parameter) {
  if (const Member* member = find_member(sample, extension)) return *member;
  fail<SampleError>("{} has no .{} beside it; add one, or choose with {}=", sample[0].name,
                    extension, parameter);
}

std::string read_text(const Shard& shard, const Member& member) {
  if (member.size_bytes > kMaxLabelBytes) {
    fail<SampleError>("{} is over the limit of {} bytes for a label", member.name, kMaxLabelBytes);
  }
  return shard.file.read(member.offset_bytes, member.size_bytes);
}

/// The cell under the key of an object, and of any other value, that itself if no key is asked for.
std::optional<std::string> json_cell(std::string_view json, const std::string& key) {
  JsonReader reader(json, JsonReader::Numbers::kOfShard);
  std::optional<std::string> cell;
  std::string other;
  if (reader.peek() == '{') {
    reader.read_object([&](const std::string& found) {
      reader.read_cell(found == (key.empty() ? "label" : key) ? cell.emplace() : other);
    });
  } else {
    reader.read_cell(key.empty() ? cell.emplace() : other);
  }
  if (reader.peek() != '\0') throw BadJson("there is more behind its value", reader.offset());
  return cell;
}

/// Empty if there is none. Throws BadJson.
std::string label_in(std::string_view content, std::string_view extension, const std::string& key) {
  std::string text = boost::trim_copy(std::string(without_bom(content)));
  if (!extension.ends_with("json")) return text;
  const std::string cell = json_cell(text, key).value_or("");
  return cell.starts_with(kNoTextMark) ? "" : cell.substr(cell.starts_with(kListMark) ? 1 : 0);
}

std::string read_label(const Shard& shard, const Member& member, const ExtensionAndKey& choice) {
  const auto known = shard.labels.find(member.offset_bytes);
  if (known != shard.labels.end()) return known->second;
  try {
    return label_in(read_text(shard, member), choice.extension, choice.key);
  } catch (const BadJson& error) {
    fail<SampleError>("{} is not JSON: {}", member.name, error.what());
  }
}

void add_label(const Shard& shard, const Sample& sample, const MemberChoice& choice,
               proto::ShardScan& scan) {
  const ExtensionAndKey label(choice.label);
  const Member& member = needed_member(sample, label.extension, "label");
  const std::string text = read_label(shard, member, label);
  if (text.empty() || text.find('\0') != std::string::npos) {
    fail<SampleError>("{} holds no label{}", member.name,
                      label.key.empty() ? "" : " under " + label.key);
  }
  scan.mutable_labels()->append(text).push_back('\0');
}

std::string label_suggested_by(const Shard& shard, const MemberChoice& choice) {
  for (const Sample& sample : shard.samples) {
    if (find_member(sample, choice.image) == nullptr) continue;
    if (find_member(sample, "cls") != nullptr) return "cls";
    const Member* json = find_member(sample, "json");
    if (json != nullptr && !read_label(shard, *json, ExtensionAndKey("json")).empty())
      return "json";
    if (!choice.text.empty()) return "none";
    if (find_member(sample, "txt") != nullptr) return "txt";
    if (json == nullptr) return "none";
    fail<SampleError>("{} has no \"label\"; pass label=\"json:KEY\", or label=\"none\"",
                      json->name);
  }
  return "";
}

proto::ShardScan scan_of(const Shard& shard, const MemberChoice& choice) {
  proto::ShardScan scan;
  for (const Sample& sample : shard.samples) {
    const Member* image = find_member(sample, choice.image);
    for (const Member& member : sample) {
      const bool is_image = has_folder_extension(member.name);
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
    if (!choice.text.empty()) {
      const Member& text = needed_member(sample, ExtensionAndKey(choice.text).extension, "text");
      // A key that is misspelt shows at once.
      if (scan.extents_size() == 2 && choice.text.find(':') != std::string::npos)
        caption_in(read_text(shard, text), choice.text);
      scan.add_extents(text.offset_bytes);
      scan.add_extents(text.size_bytes);
    }
    if (choice.label != "none") {
      add_label(shard, sample, choice, scan);
    } else if (choice.text.empty() && scan.unused_label().empty()) {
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

/// Notes what may be a label, and has what may be an image or a caption kept.
Shard stream_members(const storage::LargeFile& file, const MemberChoice& choice,
                     const KeepMember& keep) {
  // Larger ones would cost more memory here than a second request costs time.
  constexpr std::int64_t kMaxKeptBytes = 16 << 20;
  const bool is_guessed = choice.label.empty();
  const MemberChoice settled = choice.with_label(is_guessed ? "txt" : choice.label);
  const std::string text = ExtensionAndKey(settled.text).extension;
  const std::vector labels = is_guessed
                                 ? std::vector{ExtensionAndKey("cls"), ExtensionAndKey("json")}
                                 : std::vector{ExtensionAndKey(settled.label)};
  SequentialReader reader(file);
  Shard shard{file};
  const auto take = [&](const TarMember& member) {
    const auto dot = dot_in(member.name);
    if (!dot || member.size_bytes > kMaxKeptBytes) return;
    const auto is = [&](const std::string& extension) {
      return boost::iequals(std::string_view(member.name).substr(*dot + 1), extension);
    };
    const bool is_kept =
        is(text) || (choice.image.empty() ? has_image_extension(member.name) : is(choice.image));
    const auto label = std::ranges::find_if(labels, is, &ExtensionAndKey::extension);
    const bool is_label = label != labels.end() && member.size_bytes <= kMaxLabelBytes;
    if (!is_kept && !is_label) return;
    const std::string content = reader.read(member.offset_bytes, member.size_bytes);
    if (is_kept) keep({member.offset_bytes, content.size()}, bytes_of(content));
    try {
      if (is_label)
        shard.labels[member.offset_bytes] = label_in(content, label->extension, label->key);
    } catch (const BadJson&) {
      // If it turns out to be the label, it is read again, and named.
      return;
    }
  };
  shard.samples =
      samples_in({file.size_bytes(), std::bind_front(&SequentialReader::read, &reader), take});
  return shard;
}

std::uint64_t remote_stamp(const storage::LargeFile& shard, const std::string& label) {
  return digest_of(shard.status().version, label);
}

}  // namespace

MemberChoice MemberChoice::with_label(const std::string& name) const {
  const bool is_caption = text.empty() && (name == "txt" || name.ends_with(".txt"));
  return is_caption ? MemberChoice{image, "none", name} : MemberChoice{image, name, text};
}

std::string guess_label(const storage::LargeFile& shard, const MemberChoice& choice) {
  return label_suggested_by(list_members(shard), choice);
}

proto::ShardScan scan_shard(const storage::LargeFile& shard, const MemberChoice& choice) {
  return scan_of(list_members(shard), choice);
}

proto::ShardScan scan_remote_shard(const storage::LargeFile& shard, const MemberChoice& choice,
                                   const KeepMember& keep) {
  const Shard members =
      shard.is_remote() ? stream_members(shard, choice, keep) : list_members(shard);
  const std::string label =
      choice.label.empty() ? label_suggested_by(members, choice) : choice.label;
  proto::ShardScan scan = scan_of(members, choice.with_label(label));
  scan.set_label(label);
  scan.set_stamp(remote_stamp(shard, label));
  return scan;
}

bool is_remote_scan_of(const proto::ShardScan& scan, const storage::LargeFile& shard,
                       const std::string& label) {
  return scan.stamp() == remote_stamp(shard, scan.label()) &&
         (label.empty() || scan.label() == label);
}

std::string caption_in(std::string_view content, const std::string& text) {
  const auto [extension, key] = ExtensionAndKey(text);
  if (key.empty()) return std::string(without_bom(content));
  try {
    const auto cell = json_cell(without_bom(content), key);
    if (cell && (cell->empty() || !is_reserved(cell->front()))) return cell == "NaN" ? "" : *cell;
  } catch (const BadJson& error) {
    fail<SampleError>("its .{} is not JSON: {}", extension, error.what());
  }
  fail<SampleError>("its .{} holds no text under {}", extension, key);
}

}  // namespace stoker::dataset
