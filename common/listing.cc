#include "common/listing.h"

#include <charconv>
#include <cstring>

#include "common/fail.h"
#include "common/location.h"
#include "proto/dataset.pb.h"

namespace stoker {

EntryIndex::EntryIndex(const std::string& text) {
  for_each_entry(text, [&](std::string_view entry, std::int64_t number) {
    if (number % kStride == 0) starts_.push_back(entry.data());
    size_ = number + 1;
  });
}

const char* EntryIndex::operator[](std::int64_t number) const {
  const char* entry = starts_[number / kStride];
  for (std::int64_t left = number % kStride; left > 0; --left) entry += std::strlen(entry) + 1;
  return entry;
}

ListedSamples::ListedSamples(const proto::Listing& listing, std::int64_t samples)
    : listing_(listing),
      paths_(listing.paths()),
      masks_(listing.mask_paths()),
      captions_(listing.captions()),
      tags_(listing.tags()),
      size_(samples < 0 ? paths_.size() : samples) {
  if (size_ == 0) return;
  columns_ = listing.values_size() / size_;
  bool fits = columns_ * size_ == listing.values_size();
  for (const std::int64_t count : {paths_.size(), masks_.size(), captions_.size(), tags_.size(),
                                   std::int64_t{listing.labels_size()}}) {
    fits = fits && (count == 0 || count == size_);
  }
  if (!fits) fail<ConfigError>("the labels do not fit the {} samples", size_);
  if (is_multi_hot()) columns_ = listing.classes_size();
}

std::string ListedSamples::path(std::int64_t sample) const {
  return location_below(listing_.root(), paths_[sample]);
}

std::string ListedSamples::mask_path(std::int64_t sample) const {
  return location_below(listing_.mask_root().empty() ? listing_.root() : listing_.mask_root(),
                        masks_[sample]);
}

std::vector<float> ListedSamples::values(std::int64_t sample) const {
  if (columns_ == 0) return {};
  if (!is_multi_hot()) {
    const float* first = listing_.values().data() + sample * columns_;
    return {first, first + columns_};
  }
  std::vector<float> hot(columns_);
  const std::string_view tags = tags_[sample];
  for (const char* at = tags.begin(); at < tags.end(); ++at) {
    std::size_t number = hot.size();
    at = std::from_chars(at, tags.end(), number).ptr;
    if (number < hot.size()) hot[number] = 1;
  }
  return hot;
}

void append_listing(proto::Listing part, proto::Listing& whole) {
  using proto::Listing;
  for (const auto field : {&Listing::mutable_paths, &Listing::mutable_mask_paths,
                           &Listing::mutable_captions, &Listing::mutable_tags}) {
    (whole.*field)()->append(std::exchange(*(part.*field)(), {}));
  }
  whole.MergeFrom(part);
}

bool is_named_by_digest(const proto::Dataset& spec) {
  return spec.has_given() || spec.image_list().table_digest() != 0;
}

}  // namespace stoker
