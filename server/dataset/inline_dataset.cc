#include "server/dataset/inline_dataset.h"

#include <algorithm>

#include "common/fail.h"
#include "common/samples.h"
#include "server/dataset/arrays.h"
#include "server/dataset/concat_index.h"
#include "server/dataset/digest.h"
#include "server/dataset/file_list.h"
#include "server/dataset/snapshot.h"

namespace stoker::dataset {
namespace {

using Parts = std::vector<std::shared_ptr<const Dataset>>;

/// Chosen samples of some datasets that are joined end to end.
class Selection final : public Dataset {
 public:
  Selection(std::string name, Parts parts, std::vector<std::int64_t> chosen)
      : name_(std::move(name)),
        parts_(std::move(parts)),
        chosen_(std::move(chosen)),
        fingerprint_(digest_of(0, chosen_)) {
    if (parts_.empty()) fail<ConfigError>("{} is empty", name_);
    schema_ = parts_[0]->schema();
    for (const auto& part : parts_) {
      join_schema(*part);
      index_.add(part->size());
      fingerprint_ = digest_of(fingerprint_, std::array{part->fingerprint()}) | 1;
    }
    for (const std::int64_t sample : chosen_) {
      if (sample >= 0 && sample < index_.size()) continue;
      fail<ConfigError>("{} takes index {} of {} samples", name_, sample, index_.size());
    }
  }

  std::int64_t size() const override {
    return chosen_.empty() ? index_.size() : std::ssize(chosen_);
  }
  std::uint64_t fingerprint() const override { return fingerprint_; }
  std::string name() const override { return name_; }
  std::string path(std::int64_t sample) const override { return ask(&Dataset::path, sample); }
  Record read_record(std::int64_t sample) const override {
    return ask(&Dataset::read_record, sample);
  }
  storage::Source image(std::int64_t sample) const override { return ask(&Dataset::image, sample); }
  storage::Source mask(std::int64_t sample) const override { return ask(&Dataset::mask, sample); }
  int part(std::int64_t sample) const override { return place_of(sample).run; }

 private:
  void join_schema(const Dataset& part) {
    Schema other = part.schema();
    other.pins_files = schema_.pins_files = schema_.pins_files || other.pins_files;
    if (other.raw_shape != schema_.raw_shape) {
      other.raw_shape = {.channels = other.raw_shape.channels};
      schema_.raw_shape = {.channels = schema_.raw_shape.channels};
    }
    if (other != schema_) {
      fail<ConfigError>("{} and {} have unlike samples, and cannot be joined", parts_[0]->name(),
                        part.name());
    }
  }

  ConcatIndex::Place place_of(std::int64_t sample) const {
    return index_.place_of(chosen_.empty() ? sample : chosen_[sample]);
  }

  template <class Answer>
  Answer ask(Answer (Dataset::*question)(std::int64_t) const, std::int64_t sample) const {
    const auto [part, index] = place_of(sample);
    return (*parts_[part].*question)(index);
  }

  std::string name_;
  Parts parts_;
  std::vector<std::int64_t> chosen_;
  ConcatIndex index_;
  std::uint64_t fingerprint_;
};

class PythonDataset final : public Dataset {
 public:
  explicit PythonDataset(std::int64_t size) : size_(size) {}

  std::int64_t size() const override { return size_; }
  std::uint64_t fingerprint() const override { return python_fingerprint(size_); }
  std::string name() const override { return kPythonDatasetName; }
  std::string path(std::int64_t sample) const override { return fmt::format("sample {}", sample); }
  Record read_record(std::int64_t /*sample*/) const override {
    throw ConfigError("only the trainer can make it");
  }

 private:
  std::int64_t size_;
};

}  // namespace

std::shared_ptr<Dataset> assemble(const std::string& name, proto::Content content,
                                  const OpenStored& open_stored) {
  Parts parts;
  for (proto::Content::Part& part : *content.mutable_parts()) {
    if (part.has_files()) {
      parts.push_back(std::make_shared<FileList>(name, std::move(*part.mutable_files())));
    } else if (part.has_tensors()) {
      parts.push_back(hold_tensors(name, std::move(*part.mutable_tensors())));
    } else if (const auto& stored = part.stored(); stored.has_snapshot()) {
      parts.push_back(restore_snapshot(stored.dataset(), stored.fingerprint(), stored.snapshot()));
    } else {
      parts.push_back(open_stored(part.stored().dataset()));
      if (parts.back()->fingerprint() != part.stored().fingerprint()) {
        fail<ConfigError>("the dataset {} has changed since it was opened; open it again",
                          parts.back()->name());
      }
    }
  }
  return std::make_shared<Selection>(name, std::move(parts),
                                     std::vector(content.chosen().begin(), content.chosen().end()));
}

std::shared_ptr<Dataset> python_dataset(std::int64_t size) {
  if (size < 1) throw ConfigError("the dataset is empty");
  return std::make_shared<PythonDataset>(size);
}

}  // namespace stoker::dataset
