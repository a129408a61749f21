#include "server/dataset/web_dataset.h"

#include <algorithm>

#include "common/text.h"
#include "proto/protocol.pb.h"
#include "server/dataset/at_once.h"
#include "server/dataset/digest.h"
#include "server/dataset/labels.h"
#include "server/dataset/runs.h"
#include "server/dataset/saved_listing.h"
#include "server/dataset/shard_scan.h"
#include "server/dataset/storage_calls.h"
#include "server/system/memory_claim.h"

namespace stoker {
namespace {

class WebDataset final : public Dataset {
 public:
  WebDataset(const proto::Dataset::WebDataset& spec, bool saves_index)
      : files_(spec.shards_size()) {
    if (files_.empty()) throw ConfigError("WebDataset needs at least one shard");
    for_each_at_once(files_.size(), [&](std::size_t i) {
      const std::string& path = spec.shards(static_cast<int>(i));
      files_[i] = opening(path, [&] { return std::make_unique<LargeFile>(path); });
    });
    MemberChoice choice{spec.image(), spec.label()};
    // The first shards may be empty.
    for (const auto& file : files_) {
      if (!choice.label.empty()) break;
      choice.label = opening(file->path(), [&] { return guess_label(*file, choice.image); });
    }
    const bool lacks_labels = spec.label().empty() && choice.label == "none";
    schema_ = {.images = Schema::Images::kFiles,
               .has_captions = choice.takes_captions(),
               .pins_files = true};
    index_shards(choice, lacks_labels ? "no label found" : choice.label, saves_index);
    if (lacks_labels) warn_of_unused_labels();
    *labels_.mutable_classes() = spec.classes();
    number_samples();
    if (spec.classes().empty()) warn_of_lookalikes(labels_, warnings_);
  }

  std::int64_t size() const override { return runs_.size(); }
  std::uint64_t fingerprint() const override { return fingerprint_; }
  std::string name() const override {
    const std::string& first = files_[0]->path();
    return files_.size() == 1 ? first : fmt::format("{} and {} more", first, files_.size() - 1);
  }
  std::string path(std::int64_t sample) const override {
    return fmt::format("{}/{}", files_[runs_.place_of(sample).run]->path(), names_[sample]);
  }

  Record read_record(std::int64_t sample) const override {
    if (!schema_.has_captions) return label_record(labels_, size(), sample);
    const Extent caption = extent_of(sample, 1);
    // It is copied on its way to the trainer.
    const MemoryClaim claim(4 * caption.size_bytes, MemoryClaim::kForSample);
    const std::string text = caption.file.read(caption.offset_bytes, caption.size_bytes);
    return {.caption = std::string(without_bom(text))};
  }

  FileContent read_image(std::int64_t sample) const override {
    const Extent image = extent_of(sample, 0);
    FileContent content{.size_bytes = image.size_bytes, .stamp = image_version(sample)};
    image.file.read(image.offset_bytes, image.size_bytes, content.buffer.resize(image.size_bytes));
    return content;
  }
  /// Every read has been of the shard as it was opened.
  Stamp image_version(std::int64_t /*sample*/) const override { return fingerprint_; }
  std::int64_t image_bytes(std::int64_t sample) const override {
    return static_cast<std::int64_t>(extent_of(sample, 0).size_bytes);
  }

  void describe(bool with_samples, proto::Description& description) const override {
    description.mutable_warnings()->Add(warnings_.begin(), warnings_.end());
    const auto ignoring = [](const auto& scan) { return !scan.ignored().empty(); };
    if (const auto scan = std::ranges::find_if(scans_, ignoring); scan != scans_.end()) {
      description.add_warnings(fmt::format(
          "{} in {} is left out, since its sample has an image already; choose one with image=",
          scan->ignored(), files_[scan - scans_.begin()]->path()));
    }
    proto::Listing& listing = *description.mutable_listing();
    *listing.mutable_classes() = labels_.classes();
    if (!with_samples) return;
    listing = labels_;
    for (std::int64_t i = 0; i < size(); ++i) listing.mutable_paths()->append(path(i) + '\0');
  }
  bool is_current() const override { return std::ranges::all_of(files_, &LargeFile::is_current); }

 private:
  struct Extent {
    const LargeFile& file;
    std::int64_t offset_bytes;
    std::size_t size_bytes;
  };

  void warn_of_unused_labels() {
    const auto scan = std::ranges::find_if_not(
        scans_, [](const auto& each) { return each.unused_label().empty(); });
    if (scan == scans_.end()) return;
    warnings_.push_back(fmt::format(
        "no labels are taken, since the first sample has none, although {} has {}; choose with "
        "label=, which may be \"none\"",
        files_[scan - scans_.begin()]->path(), scan->unused_label()));
  }

  void index_shards(const MemberChoice& choice, const std::string& labels, bool saves_index) {
    const std::string key = fmt::format("{} as {} and {}", name(), choice.image, labels);
    scans_ = load_shard_scans(key);
    scans_.resize(files_.size());
    std::atomic<bool> has_news = false;
    for_each_at_once(files_.size(), [&](std::size_t i) {
      const LargeFile& file = *files_[i];
      if (file.stamp() != kNoStamp && scans_[i].stamp() == file.stamp()) return;
      scans_[i] = opening(file.path(), [&] { return scan_shard(file, choice); });
      scans_[i].set_stamp(file.stamp());
      has_news = true;
    });
    if (has_news && saves_index) save_shard_scans(key, scans_);
  }

  void number_samples() {
    std::vector<const char*> texts;
    for (const proto::ShardScan& scan : scans_) {
      append_entries(scan.names(), names_);
      append_entries(scan.labels(), texts);
      runs_.add(std::ssize(names_) - runs_.size());
      fingerprint_ = digest_of(fingerprint_, scan.names(), scan.extents());
    }
    if (names_.empty()) fail<ConfigError>("{} is empty: no sample has an image", name());
    if (!texts.empty()) {
      parse_labels(texts, [&](std::int64_t sample) { return path(sample); }, labels_);
    }
    schema_.fields = label_fields(labels_, size());
    fingerprint_ = fingerprint_of(labels_, fingerprint_);
  }

  /// Member 0 is the image, and 1 the caption.
  Extent extent_of(std::int64_t sample, int member) const {
    const auto [shard, index] = runs_.place_of(sample);
    const int at = 2 * static_cast<int>(index * (schema_.has_captions ? 2 : 1) + member);
    const Extent extent{*files_[shard], scans_[shard].extents(at),
                        static_cast<std::size_t>(scans_[shard].extents(at + 1))};
    check_file_limit(extent.size_bytes);
    return extent;
  }

  std::vector<std::unique_ptr<LargeFile>> files_;
  std::vector<proto::ShardScan> scans_;
  Runs runs_;
  /// They point into the scans.
  std::vector<const char*> names_;
  proto::Listing labels_;
  std::vector<std::string> warnings_;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace

std::shared_ptr<Dataset> open_web_dataset(const proto::Dataset::WebDataset& spec,
                                          bool saves_index) {
  return std::make_shared<WebDataset>(spec, saves_index);
}

}  // namespace stoker
