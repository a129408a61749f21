#include "server/dataset/inline_dataset.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/fail.h"
#include "common/mixture.h"
#include "common/samples.h"
#include "common/span_of.h"
#include "proto/protocol.pb.h"
#include "server/dataset/arrays.h"
#include "server/dataset/concat_index.h"
#include "server/dataset/digest.h"
#include "server/dataset/file_list.h"
#include "server/dataset/image_list.h"
#include "server/dataset/snapshot.h"

namespace stoker::dataset {
namespace {

using Parts = std::vector<std::shared_ptr<const Dataset>>;

std::string arrays_of(const Schema& schema) {
  std::vector<std::string> arrays;
  if (schema.images != Schema::Images::kNone)
    arrays.emplace_back(schema.has_files() ? "image file" : "image array");
  for (const Field& field : schema.fields) {
    arrays.push_back(fmt::format("{} of {}{}", field.name, dtype_name(field.dtype),
                                 field.shape.empty() ? "" : fmt::format(" {}", field.shape)));
  }
  if (schema.has_captions) arrays.emplace_back("text");
  if (schema.has_masks) arrays.emplace_back("mask");
  return fmt::format("({})", fmt::join(arrays, ", "));
}

/// Chosen samples of some datasets that are joined end to end.
class Selection : public Dataset {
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
      first_parts_.push_back(first_parts_.back() + part->parts());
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
  Record read_record(std::int64_t sample, LoadedRanges loaded) const override {
    return ask(&Dataset::read_record, sample, loaded);
  }
  storage::Source record_range(std::int64_t sample, int range) const override {
    return ask(&Dataset::record_range, sample, range);
  }
  storage::Source image(std::int64_t sample) const override { return ask(&Dataset::image, sample); }
  storage::Source mask(std::int64_t sample) const override { return ask(&Dataset::mask, sample); }
  const proto::MaskValues& mask_values(std::int64_t sample) const override {
    return ask(&Dataset::mask_values, sample);
  }
  int parts() const override { return first_parts_.back(); }
  int part(std::int64_t sample) const override {
    return first_parts_[place_of(sample).run] + ask(&Dataset::part, sample);
  }

 protected:
  const Parts& members() const { return parts_; }

 private:
  void join_schema(const Dataset& part) {
    Schema other = part.schema();
    other.pins_files = schema_.pins_files = schema_.pins_files || other.pins_files;
    other.is_remote = schema_.is_remote = schema_.is_remote || other.is_remote;
    other.record_ranges = schema_.record_ranges =
        std::max(schema_.record_ranges, other.record_ranges);
    if (other.raw_shape != schema_.raw_shape) {
      other.raw_shape = {.channels = other.raw_shape.channels};
      schema_.raw_shape = {.channels = schema_.raw_shape.channels};
    }
    if (other != schema_) {
      fail<ConfigError>("[{}] and [{}] have unlike samples, and cannot be joined: {}, and {}",
                        parts_[0]->name(), part.name(), arrays_of(parts_[0]->schema()),
                        arrays_of(part.schema()));
    }
  }

  ConcatIndex::Place place_of(std::int64_t sample) const {
    return index_.place_of(chosen_.empty() ? sample : chosen_[sample]);
  }

  template <class Answer, class... More>
  Answer ask(Answer (Dataset::*question)(std::int64_t, More...) const, std::int64_t sample,
             More... more) const {
    const auto [part, index] = place_of(sample);
    return (*parts_[part].*question)(index, more...);
  }

  std::string name_;
  Parts parts_;
  std::vector<std::int64_t> chosen_;
  ConcatIndex index_;
  /// A part may have parts of its own.
  std::vector<int> first_parts_{0};
  std::uint64_t fingerprint_;
};

/// Its samples are those of its datasets, end to end. The order alone mixes them.
class MixedDatasets final : public Selection {
 public:
  MixedDatasets(const proto::Dataset::Mix& spec, const Parts& parts)
      : Selection(parts.empty() ? "the Mix"
                                : fmt::format("a Mix of [{}] and {} more", parts[0]->name(),
                                              parts.size() - 1),
                  parts, {}) {
    std::vector<std::int64_t> sizes;
    for (const auto& part : parts) sizes.push_back(part->size());
    mixture_ = apportion(sizes, span_of(spec.weights()),
                         spec.has_length() ? std::optional(spec.length()) : std::nullopt);
    for (int number = 0; number < mixture_.counts_size(); ++number) {
      if (mixture_.counts(number) == 0 && spec.weights(number) > 0) unused_.push_back(number);
    }
  }

  void describe(bool /*with_samples*/, proto::Description& description) const override {
    *description.mutable_mixture() = mixture_;
    for (const int number : unused_)
      description.add_warnings(fmt::format(
          "dataset {} of the Mix is never used; raise its weight or the length", number));
    auto& classes = *description.mutable_listing()->mutable_classes();
    const Dataset* namer = nullptr;
    for (const auto& member : members()) {
      proto::Description own;
      member->describe(false, own);
      if (own.listing().classes().empty()) continue;
      if (namer == nullptr) {
        namer = member.get();
        classes = own.listing().classes();
      } else if (!std::ranges::equal(classes, own.listing().classes())) {
        classes.Clear();
        description.add_warnings(
            fmt::format("{} and {} have different classes, so one label means two things in their "
                        "Mix; give both the same classes",
                        namer->name(), member->name()));
        return;
      }
    }
  }

 private:
  proto::Mixture mixture_;
  /// Those whose share is rounded to nothing.
  std::vector<int> unused_;
};

class PythonDataset final : public Dataset {
 public:
  explicit PythonDataset(std::int64_t size) : size_(size) {}

  std::int64_t size() const override { return size_; }
  std::uint64_t fingerprint() const override { return python_fingerprint(size_); }
  std::string name() const override { return kPythonDatasetName; }
  std::string path(std::int64_t sample) const override { return fmt::format("sample {}", sample); }
  Record read_record(std::int64_t /*sample*/, LoadedRanges /*loaded*/) const override {
    throw ConfigError("only the trainer can make it");
  }

 private:
  std::int64_t size_;
};

std::shared_ptr<const Dataset> stored_part(proto::Content::Stored& stored, const PartSource& source,
                                           Progress& progress) {
  const proto::Dataset& spec = stored.dataset();
  const auto open = source.open_parts.find({stored.fingerprint(), spec.SerializeAsString()});
  if (open != source.open_parts.end()) return open->second;
  if (stored.has_snapshot()) return restore_snapshot(spec, stored.fingerprint(), stored.snapshot());
  auto part = stored.has_content()
                  ? assemble(spec, std::move(*stored.mutable_content()), source, progress)
                  : source.open(spec);
  if (part->fingerprint() != stored.fingerprint()) {
    fail<ConfigError>("the dataset {} has changed since it was opened; open it again",
                      part->name());
  }
  return part;
}

}  // namespace

std::shared_ptr<const Dataset> assemble(const proto::Dataset& spec, proto::Content content,
                                        const PartSource& source, Progress& progress) {
  if (spec.has_image_list()) return read_image_list(spec.image_list(), content.table(), progress);
  const std::string& name = spec.given().name();
  Parts parts;
  for (proto::Content::Part& part : *content.mutable_parts()) {
    if (part.has_files()) {
      parts.push_back(std::make_shared<FileList>(name, std::move(*part.mutable_files())));
    } else if (part.has_tensors()) {
      parts.push_back(hold_tensors(name, std::move(*part.mutable_tensors())));
    } else {
      parts.push_back(stored_part(*part.mutable_stored(), source, progress));
    }
  }
  if (spec.has_mix()) return std::make_shared<MixedDatasets>(spec.mix(), parts);
  return std::make_shared<Selection>(name, std::move(parts),
                                     std::vector(content.chosen().begin(), content.chosen().end()));
}

std::shared_ptr<Dataset> python_dataset(std::int64_t size) {
  if (size < 1) throw ConfigError("the dataset is empty");
  return std::make_shared<PythonDataset>(size);
}

}  // namespace stoker::dataset
