#include "server/dataset/file_list.h"

#include "common/fail.h"
#include "common/location.h"
#include "proto/protocol.pb.h"
#include "server/dataset/labels.h"

namespace stoker::dataset {
namespace {

constexpr int kMaxMaskValues = 1 << 16;

void check_mask_values(const proto::MaskValues& values) {
  if (values.stored_size() != values.classes_size() || values.stored_size() > kMaxMaskValues) {
    fail<ConfigError>("mask_values needs one class for each of at most {} values", kMaxMaskValues);
  }
}

}  // namespace

FileList::FileList(std::string name, proto::Listing listing, proto::MaskValues mask_values,
                   ListingNotes notes)
    : name_(std::move(name)),
      listing_(std::move(listing)),
      samples_(listing_),
      mask_values_(std::move(mask_values)),
      notes_(std::move(notes)),
      fingerprint_(fingerprint_of(listing_)) {
  if (samples_.size() == 0) fail<ConfigError>("{} is empty: it has no image", name_);
  check_mask_values(mask_values_);
  schema_ = {.images = Schema::Images::kFiles,
             .fields = label_fields(samples_),
             .has_masks = samples_.has_masks(),
             .has_captions = samples_.has_captions(),
             .is_remote = is_url(samples_.path(0)) ||
                          (samples_.has_masks() && is_url(samples_.mask_path(0)))};
}

Record FileList::read_record(std::int64_t sample, LoadedRanges /*loaded*/) const {
  Record record = label_record(samples_, sample);
  record.caption = samples_.caption(sample);
  return record;
}

void FileList::describe(bool with_samples, proto::Description& description) const {
  description.mutable_warnings()->Add(notes_.warnings.begin(), notes_.warnings.end());
  *description.mutable_reading() = notes_.reading;
  if (with_samples) {
    *description.mutable_listing() = listing_;
  } else {
    *description.mutable_listing()->mutable_classes() = listing_.classes();
  }
}

void FileList::write_listing(const WritePart& write) const {
  // Small parts, so that the listing is never in memory twice.
  constexpr std::size_t kPartBytes = 1 << 20;
  constexpr int kPartNumbers = 1 << 17;
  proto::Listing part;
  part.set_root(listing_.root());
  part.set_mask_root(listing_.mask_root());
  *part.mutable_classes() = listing_.classes();
  write(part);
  const auto write_text = [&](const std::string& whole, auto field) {
    for (std::size_t at = 0; at < whole.size(); at += kPartBytes) {
      part.Clear();
      (part.*field)()->assign(whole, at, kPartBytes);
      write(part);
    }
  };
  const auto write_numbers = [&](const auto& whole, auto field) {
    for (int at = 0; at < whole.size(); at += std::min(kPartNumbers, whole.size() - at)) {
      part.Clear();
      const auto first = whole.begin() + at;
      (part.*field)()->Add(first, first + std::min(kPartNumbers, whole.size() - at));
      write(part);
    }
  };
  write_text(listing_.paths(), &proto::Listing::mutable_paths);
  write_text(listing_.mask_paths(), &proto::Listing::mutable_mask_paths);
  write_text(listing_.captions(), &proto::Listing::mutable_captions);
  write_text(listing_.tags(), &proto::Listing::mutable_tags);
  write_numbers(listing_.labels(), &proto::Listing::mutable_labels);
  write_numbers(listing_.values(), &proto::Listing::mutable_values);
}

}  // namespace stoker::dataset
