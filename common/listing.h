#pragma once

// Reading a proto::Listing, which may have many millions of samples.

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

namespace proto {
class Dataset;
class Listing;
}  // namespace proto

/// Between a daemon's ListingProgress messages.
inline constexpr std::chrono::milliseconds kListingReportInterval{200};

/// Calls `visit` with each entry of a text in which each is ended by a zero byte, and its number.
template <class Visit>
void for_each_entry(const std::string& text, const Visit& visit) {
  std::int64_t number = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view entry(&text[at]);
    visit(entry, number++);
    at += entry.size() + 1;
  }
}

/// Finds those entries by their numbers, at half a byte each. The text must outlast it.
class EntryIndex {
 public:
  explicit EntryIndex(const std::string& text);

  std::int64_t size() const { return size_; }
  const char* operator[](std::int64_t number) const;

 private:
  static constexpr int kStride = 16;

  std::vector<const char*> starts_;
  std::int64_t size_ = 0;
};

/// The samples of a listing, which must outlast it. Immutable.
class ListedSamples {
 public:
  /// For a listing with or without paths. Throws ConfigError if its parts do not fit so many
  /// samples. Without a number, there are as many as paths.
  explicit ListedSamples(const proto::Listing& listing, std::int64_t samples = -1);

  const proto::Listing& listing() const { return listing_; }
  std::int64_t size() const { return size_; }
  bool has_paths() const { return paths_.size() > 0; }
  bool has_masks() const { return masks_.size() > 0; }
  bool has_captions() const { return captions_.size() > 0; }
  bool is_multi_hot() const { return tags_.size() > 0; }
  /// Of a label that is floats, and otherwise 0.
  std::int64_t columns() const { return columns_; }

  /// These two are locations.
  std::string path(std::int64_t sample) const;
  std::string mask_path(std::int64_t sample) const;
  std::string caption(std::int64_t sample) const { return has_captions() ? captions_[sample] : ""; }
  /// One for each column.
  std::vector<float> values(std::int64_t sample) const;

 private:
  const proto::Listing& listing_;
  EntryIndex paths_;
  EntryIndex masks_;
  EntryIndex captions_;
  EntryIndex tags_;
  std::int64_t size_;
  std::int64_t columns_ = 0;
};

/// Adds the part's classes and samples behind those of the whole.
void append_listing(proto::Listing part, proto::Listing& whole);

/// Whether a digest names the dataset, and only a client has what it stands for.
bool is_named_by_digest(const proto::Dataset& spec);

}  // namespace stoker
