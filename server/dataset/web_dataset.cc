#include <algorithm>

#include "common/cells.h"
#include "common/fail.h"
#include "common/text.h"
#include "proto/protocol.pb.h"
#include "server/dataset/concat_index.h"
#include "server/dataset/digest.h"
#include "server/dataset/labels.h"
#include "server/dataset/shard_index.h"
#include "server/system/memory_claim.h"

namespace stoker::dataset {
namespace {

bool has_list_of_names(const std::string& labels) {
  bool has_any = false;
  for_each_entry(labels, [&](std::string_view label, std::int64_t /*sample*/) {
    if (has_any || label.find(kItemSeparator) == std::string_view::npos) return;
    has_any = true;
    for_each_item(label, [&](std::string_view item) { has_any = has_any && !value_in(item); });
  });
  return has_any;
}

class WebDataset final : public Dataset {
 public:
  WebDataset(const proto::Dataset::WebDataset& spec, const Opening& how)
      : files_({spec.shards().begin(), spec.shards().end()}) {
    if (files_.size() == 0) throw ConfigError("WebDataset needs at least one shard");
    const MemberChoice given{spec.image(), spec.label(), spec.text()};
    ShardIndex index = index_shards(files_, name(), given, how);
    scans_ = std::move(index.scans);
    const MemberChoice choice = given.with_label(index.label);
    text_ = choice.text;
    schema_ = {.images = Schema::Images::kFiles,
               .has_captions = !text_.empty(),
               .pins_files = true,
               .is_remote = files_.is_remote(),
               .record_ranges = text_.empty() ? 0 : 1};
    is_placed_by_shard_ = files_.is_remote() && how.indexer != nullptr &&
                          std::cmp_greater_equal(files_.size(), how.indexer->daemons());
    if (spec.label().empty() && index.label == "none") warn_of_unused_labels();
    *labels_.mutable_classes() = spec.classes();
    number_samples(choice.label.find("json") != std::string::npos);
    if (spec.classes().empty()) warn_of_lookalikes(labels_, warnings_);
  }

  std::int64_t size() const override { return index_.size(); }
  std::uint64_t fingerprint() const override { return fingerprint_; }
  std::string name() const override {
    const std::string& first = files_[0]->path();
    return files_.size() == 1 ? first : fmt::format("{} and {} more", first, files_.size() - 1);
  }
  std::string path(std::int64_t sample) const override {
    return fmt::format("{}/{}", files_[index_.place_of(sample).run]->path(), names_[sample]);
  }

  storage::Source record_range(std::int64_t sample, int range) const override {
    return range < schema_.record_ranges ? member_of(sample, 1) : storage::Source();
  }

  Record read_record(std::int64_t sample, LoadedRanges loaded) const override {
    Record record = label_record(*samples_, sample);
    if (!schema_.has_captions) return record;
    const storage::Source caption = member_of(sample, 1);
    const auto [offset_bytes, size_bytes] = *caption.range;
    storage::check_file_limit(size_bytes);
    // It is copied on its way to the trainer.
    const system::MemoryClaim claim(4 * size_bytes, system::MemoryClaim::kForSample);
    record.caption = loaded_range(loaded, 0) != nullptr
                         ? caption_in(text_of(loaded[0]), text_)
                         : caption_in(caption.file->read(offset_bytes, size_bytes), text_);
    return record;
  }

  storage::Source image(std::int64_t sample) const override { return member_of(sample, 0); }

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
  void copy_shard_scans(const std::function<void(const proto::ShardScan&)>& copy) const override {
    std::ranges::for_each(scans_, copy);
  }
  bool is_current() const override { return files_.is_current(); }

 private:
  void warn_of_unused_labels() {
    const auto scan = std::ranges::find_if_not(
        scans_, [](const auto& each) { return each.unused_label().empty(); });
    if (scan == scans_.end()) return;
    warnings_.push_back(fmt::format(
        "no labels are taken, since the first sample has none, although {} has {}; choose with "
        "label=, which may be \"none\"",
        files_[scan - scans_.begin()]->path(), scan->unused_label()));
  }

  void number_samples(bool has_json_labels) {
    LabelTexts texts{.may_be_nan = has_json_labels,
                     .where = [&](std::int64_t sample) { return path(sample); }};
    for (const proto::ShardScan& scan : scans_) {
      append_entries(scan.names(), names_);
      texts.entries += scan.labels();
      index_.add(std::ssize(names_) - index_.size());
      fingerprint_ = digest_of(fingerprint_, scan.names(), scan.extents());
    }
    if (names_.empty()) fail<ConfigError>("{} is empty: no sample has an image", name());
    texts.is_multi_hot = has_json_labels && has_list_of_names(texts.entries);
    if (!texts.entries.empty()) parse_labels(texts, labels_);
    samples_ = std::make_unique<ListedSamples>(labels_, size());
    schema_.fields = label_fields(*samples_);
    fingerprint_ = fingerprint_of(labels_, fingerprint_);
  }

  /// Member 0 is the image, and 1 the caption.
  storage::Source member_of(std::int64_t sample, int member) const {
    const auto [shard, index] = index_.place_of(sample);
    const int at = 2 * static_cast<int>(index * (schema_.has_captions ? 2 : 1) + member);
    const proto::ShardScan& scan = scans_[shard];
    storage::Source source = storage::Source::range_of(
        files_[shard], {scan.extents(at), static_cast<std::size_t>(scan.extents(at + 1))});
    if (is_placed_by_shard_) source.placement = shard;
    return source;
  }

  LargeFiles files_;
  /// Its samples are then owned by the daemon that has read them while it indexed the shard.
  bool is_placed_by_shard_ = false;
  std::vector<proto::ShardScan> scans_;
  ConcatIndex index_;
  /// They point into the scans.
  std::vector<const char*> names_;
  proto::Listing labels_;
  std::unique_ptr<ListedSamples> samples_;
  /// Which member is the caption.
  std::string text_;
  std::vector<std::string> warnings_;
  std::uint64_t fingerprint_ = 0;
};

std::shared_ptr<Dataset> open_web_dataset(const proto::Dataset& spec, const Opening& how) {
  return std::make_shared<WebDataset>(spec.web_dataset(), how);
}

const Registration kWebDataset(proto::Dataset::kWebDataset, open_web_dataset);

}  // namespace

}  // namespace stoker::dataset
