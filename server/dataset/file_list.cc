#include "server/dataset/file_list.h"

#include "common/fail.h"
#include "common/text.h"
#include "proto/protocol.pb.h"
#include "server/dataset/labels.h"

namespace stoker::dataset {

FileList::FileList(std::string name, proto::Listing listing, storage::Version source,
                   std::vector<std::string> warnings)
    : name_(std::move(name)),
      listing_(std::move(listing)),
      source_(source),
      warnings_(std::move(warnings)),
      fingerprint_(fingerprint_of(listing_)) {
  append_entries(listing_.paths(), paths_);
  if (paths_.empty()) fail<ConfigError>("{} is empty: it has no image", name_);
  schema_ = {.images = Schema::Images::kFiles, .fields = label_fields(listing_, size())};
}

std::string FileList::path(std::int64_t sample) const {
  return paths_[sample][0] == '/' ? paths_[sample] : listing_.root() + "/" + paths_[sample];
}

Record FileList::read_record(std::int64_t sample) const {
  return label_record(listing_, size(), sample);
}

void FileList::describe(bool with_samples, proto::Description& description) const {
  description.mutable_warnings()->Add(warnings_.begin(), warnings_.end());
  if (with_samples) {
    *description.mutable_listing() = listing_;
  } else {
    *description.mutable_listing()->mutable_classes() = listing_.classes();
  }
}

}  // namespace stoker::dataset
