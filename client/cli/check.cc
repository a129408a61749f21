#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "client/cli/dataset_flags.h"
#include "client/cli/terminal.h"
#include "client/cli/workload.h"
#include "common/text.h"
#include "proto/reports.pb.h"

namespace stoker {
namespace {

using proto::CheckReport;
using Counts = google::protobuf::RepeatedPtrField<CheckReport::Count>;

constexpr std::size_t kShown = 10;
constexpr std::size_t kShownMaskClasses = 40;

void add_count(const std::string& name, std::int64_t samples, Counts& counts) {
  CheckReport::Count& count = *counts.Add();
  count.set_name(as_text(name));
  count.set_samples(static_cast<double>(samples));
}

void add_commonest(const std::map<std::string, std::int64_t>& all, Counts& counts) {
  std::vector<std::pair<std::string, std::int64_t>> sorted(all.begin(), all.end());
  std::ranges::sort(sorted, {},
                    [](const auto& entry) { return std::pair(-entry.second, entry.first); });
  sorted.resize(std::min(sorted.size(), kShown));
  for (const auto& [name, samples] : sorted) add_count(name, samples, counts);
}

CheckReport::Range range_of(std::vector<int> values) {
  CheckReport::Range range;
  if (values.empty()) return range;
  std::ranges::sort(values);
  range.set_least(values.front());
  range.set_median(values[values.size() / 2]);
  range.set_most(values.back());
  return range;
}

class CheckTally {
 public:
  void add(std::int64_t sample, const std::string& path, const proto::Inspected::Sample& found) {
    report_.set_bytes(report_.bytes() + static_cast<double>(found.size_bytes()));
    ++formats_[found.format().empty() ? "unreadable" : found.format()];
    for (const proto::Trap& trap : found.traps()) {
      if (auto& [first, samples] = traps_[trap.kind()]; samples++ == 0) first = trap.message();
    }
    if (!found.has_failure()) {
      const auto text = [](const proto::Size& size) {
        return fmt::format("{}x{}", size.width(), size.height());
      };
      widths_.push_back(found.size().width());
      heights_.push_back(found.size().height());
      ++sizes_[text(found.size())];
      ++output_sizes_[text(found.output())];
      for (const std::int32_t value : found.mask_classes()) ++mask_classes_[value];
      return;
    }
    const auto kind = found.failure().kind();
    if (kind == proto::Failure::SERVICE) throw ServiceError(found.failure().message());
    CheckReport::Fault& fault =
        kind == proto::Failure::SAMPLE ? *report_.add_damaged() : *report_.add_unfit();
    fault.set_sample(static_cast<double>(sample));
    fault.set_path(as_text(path));
    fault.set_message(as_text(found.failure().message()));
  }

  void add_warning(const std::string& warning) { report_.add_warnings(as_text(warning)); }

  CheckReport finish(const proto::Description& description, const ListedSamples& listed) && {
    report_.set_samples(static_cast<double>(description.size()));
    count_classes(listed);
    if (!description.reading().form().empty()) add_reading(description.reading(), listed);
    for (const auto& [kind, trap] : traps_)
      add_warning(fmt::format("{} (in {} samples)", trap.first, with_commas(trap.second)));
    for (const auto& [value, masks] : mask_classes_)
      add_count(std::to_string(value), masks, *report_.mutable_mask_classes());
    add_commonest(formats_, *report_.mutable_formats());
    add_commonest(sizes_, *report_.mutable_sizes());
    add_commonest(output_sizes_, *report_.mutable_output_sizes());
    *report_.mutable_widths() = range_of(std::move(widths_));
    *report_.mutable_heights() = range_of(std::move(heights_));
    return std::move(report_);
  }

 private:
  void count_classes(const ListedSamples& listed) {
    const proto::Listing& listing = listed.listing();
    std::map<std::int64_t, std::int64_t> by_label;
    // A Mix has classes, and no list of its labels.
    if (listing.labels().empty() && !listed.is_multi_hot()) return;
    for (int label = 0; label < listing.classes_size(); ++label) by_label[label] = 0;
    for (const std::int64_t label : listing.labels()) ++by_label[label];
    for (std::int64_t sample = 0; listed.is_multi_hot() && sample < listed.size(); ++sample) {
      const std::vector<float> hot = listed.values(sample);
      for (std::int64_t label = 0; label < std::ssize(hot); ++label) {
        if (hot[label] != 0) ++by_label[label];
      }
    }
    for (const auto& [label, samples] : by_label)
      add_count(label_text(listing, label), samples, *report_.mutable_classes());
  }

  void add_reading(const proto::TableReading& reading, const ListedSamples& listed) {
    constexpr std::int64_t kFirstRows = 3;
    const proto::Listing& listing = listed.listing();
    report_.set_form(reading.form());
    for (const auto& column : reading.columns()) {
      CheckReport::Column& shown = *report_.add_columns();
      shown.set_name(as_text(column.name()));
      shown.set_role(column.role());
    }
    for (int sample = 0; sample < std::min(listed.size(), kFirstRows); ++sample) {
      CheckReport::Row& row = *report_.add_first_rows();
      row.set_path(as_text(listed.path(sample)));
      row.set_label(as_text(listing.labels().empty()
                                ? label_text(listing, listed.values(sample))
                                : label_text(listing, listing.labels(sample))));
      row.set_text(as_text(listed.caption(sample)));
      if (listed.has_masks()) row.set_mask(as_text(listed.mask_path(sample)));
    }
  }

  CheckReport report_;
  /// Of each kind, the first message and the number of samples.
  std::map<int, std::pair<std::string, double>> traps_;
  std::map<std::string, std::int64_t> formats_;
  std::map<std::string, std::int64_t> sizes_;
  std::map<std::string, std::int64_t> output_sizes_;
  std::map<std::int32_t, std::int64_t> mask_classes_;
  std::vector<int> widths_;
  std::vector<int> heights_;
};

template <class Entries>
std::string counts_text(const Entries& counts, std::size_t most = kShown) {
  std::vector<std::string> parts;
  for (const CheckReport::Count& count : counts) {
    if (parts.size() == most) return fmt::format("{}, ...", fmt::join(parts, ", "));
    parts.push_back(fmt::format("{} ({})", printable(count.name()), with_commas(count.samples())));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void print_reading(const CheckReport& report) {
  constexpr int kShownColumns = 20;
  std::vector<std::string> columns;
  int unshown = 0;
  for (const CheckReport::Column& column : report.columns()) {
    const bool is_shown = report.columns_size() <= kShownColumns || column.role() != "ignored";
    is_shown ? void(columns.push_back(column.name() + ": " + column.role())) : void(++unshown);
  }
  if (unshown > 0) columns.push_back(fmt::format("{} more: ignored", unshown));
  fmt::print("read as:  {}\n", printable(report.form()));
  fmt::print("columns:  {}\n", printable(fmt::format("{}", fmt::join(columns, "; "))));
  for (const CheckReport::Row& row : report.first_rows()) {
    std::string line = row.path();
    for (const auto& [name, cell] : {std::pair{"label", row.label()}, {"text", row.text()}}) {
      if (!cell.empty()) line += fmt::format("  {} {}", name, in_quotes(cell));
    }
    if (!row.mask().empty()) line += "  mask " + row.mask();
    fmt::print("  {}\n", printable(line));
  }
}

void print(const CheckReport& report, bool has_transforms) {
  if (!report.form().empty()) print_reading(report);
  fmt::print("{} samples in {} classes, {:.1f} MB\n", with_commas(report.samples()),
             with_commas(report.classes_size()), report.bytes() / 1e6);
  std::vector<CheckReport::Count> classes(report.classes().begin(), report.classes().end());
  std::ranges::sort(classes, {},
                    [](const auto& count) { return std::pair(-count.samples(), count.name()); });
  if (!classes.empty()) fmt::print("classes:  {}\n", counts_text(classes));
  std::ranges::reverse(classes);
  if (classes.size() > kShown) fmt::print("smallest: {}\n", counts_text(classes));
  if (!report.mask_classes().empty()) {
    fmt::print("masks:    {} classes: {}\n", with_commas(report.mask_classes_size()),
               counts_text(report.mask_classes(), kShownMaskClasses));
  }
  fmt::print("formats:  {}\n", counts_text(report.formats()));
  for (const auto& [name, range] :
       {std::pair{"widths: ", report.widths()}, {"heights:", report.heights()}}) {
    fmt::print("{}  {} to {}, median {}\n", name, range.least(), range.most(), range.median());
  }
  fmt::print("sizes:    {}\n", counts_text(report.sizes(), 5));
  if (has_transforms) fmt::print("become:   {}\n", counts_text(report.output_sizes(), 5));
  if (report.output_sizes_size() > 1) {
    fmt::print("To share a batch, they must be resized or cropped to one size.\n");
  }
  fmt::print("damaged:  {}\n", report.damaged_size());
  for (const auto& fault : report.damaged()) fmt::print("  {}\n", printable(fault.message()));
  if (!report.unfit().empty()) fmt::print("unfit for the transforms: {}\n", report.unfit_size());
  for (const auto& fault : report.unfit()) fmt::print("  {}\n", printable(fault.message()));
  for (const std::string& warning : report.warnings())
    fmt::print("warning:  {}\n", printable(with_flags(warning)));
}

}  // namespace

int check_dataset(const WorkloadOptions& options) {
  // Enough that workers seldom idle at a request's end, and few enough to answer within seconds.
  constexpr std::int64_t kSamplesPerWorker = 64;
  Workload work(options, "none");
  work.pipeline.clear_mixers();
  const auto dataset = work.dataset();
  CheckTally tally;
  const auto print_warning = hooks().warn;
  std::vector<std::string> warnings;
  hooks().warn = [&](const std::string& warning) { warnings.push_back(warning); };
  const std::shared_ptr<void> restoring(nullptr, [&](void*) { hooks().warn = print_warning; });
  const auto connection = dataset->connect(work.caller, true);
  for (const std::string& warning : warnings) {
    tally.add_warning(warning);
    // A wrong guess is worth knowing of before all is read.
    print_warning(warning);
  }
  const auto description = dataset->description(true);
  const auto listed = dataset->samples();

  proto::ClientMessage request;
  proto::Inspect& inspect = *request.mutable_inspect();
  *inspect.mutable_pipeline() = dataset->pipeline(std::nullopt);
  inspect.mutable_pipeline()->set_cache(proto::CACHE_NONE);
  {
    const ProgressBar progress("Checking", description->size());
    const std::int64_t step = kSamplesPerWorker * std::min(connection->welcome().threads(), 1024);
    for (std::int64_t sample = 0; sample < description->size(); progress.show(sample)) {
      inspect.set_first(sample);
      inspect.set_count(static_cast<int>(std::min(step, description->size() - sample)));
      const auto reply = connection->ask(request, work.caller.timeouts.batch, "check samples");
      for (const auto& found : reply.inspected().samples()) {
        tally.add(sample, sample_name(*listed, sample), found);
        ++sample;
      }
    }
  }
  const CheckReport report = std::move(tally).finish(*description, *listed);
  const bool has_transforms = !work.pipeline.transforms().empty();
  options.as_json ? print_json(report) : print(report, has_transforms);
  const bool is_whole = report.damaged().empty() && report.unfit().empty();
  return is_whole ? EXIT_SUCCESS : kFoundFault;
}

}  // namespace stoker
