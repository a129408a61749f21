#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "client/cli/terminal.h"
#include "client/cli/workload.h"
#include "common/text.h"
#include "proto/reports.pb.h"

namespace stoker {
namespace {

using proto::CheckReport;
using Counts = google::protobuf::RepeatedPtrField<CheckReport::Count>;

constexpr std::size_t kShown = 10;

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

class Census {
 public:
  void add(std::int64_t sample, const std::string& path, const proto::Inspected::Sample& found) {
    report_.set_bytes(report_.bytes() + static_cast<double>(found.size_bytes()));
    ++formats_[found.format().empty() ? "unreadable" : found.format()];
    if (!found.has_failure()) {
      const auto text = [](const proto::Size& size) {
        return fmt::format("{}x{}", size.width(), size.height());
      };
      widths_.push_back(found.size().width());
      heights_.push_back(found.size().height());
      ++sizes_[text(found.size())];
      ++output_sizes_[text(found.output())];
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

  CheckReport finish(const proto::Description& description) && {
    const proto::Listing& listing = description.listing();
    report_.set_samples(static_cast<double>(description.size()));
    std::map<std::int64_t, std::int64_t> by_label;
    for (int label = 0; label < listing.classes_size(); ++label) by_label[label] = 0;
    for (const std::int64_t label : listing.labels()) ++by_label[label];
    for (const auto& [label, samples] : by_label) {
      add_count(listing.classes().empty() ? std::to_string(label)
                                          : listing.classes(static_cast<int>(label)),
                samples, *report_.mutable_classes());
    }
    add_commonest(formats_, *report_.mutable_formats());
    add_commonest(sizes_, *report_.mutable_sizes());
    add_commonest(output_sizes_, *report_.mutable_output_sizes());
    *report_.mutable_widths() = range_of(std::move(widths_));
    *report_.mutable_heights() = range_of(std::move(heights_));
    return std::move(report_);
  }

 private:
  CheckReport report_;
  std::map<std::string, std::int64_t> formats_;
  std::map<std::string, std::int64_t> sizes_;
  std::map<std::string, std::int64_t> output_sizes_;
  std::vector<int> widths_;
  std::vector<int> heights_;
};

template <class Entries>
std::string listed(const Entries& counts, std::size_t most = kShown) {
  std::vector<std::string> parts;
  for (const CheckReport::Count& count : counts) {
    if (parts.size() == most) return fmt::format("{}, ...", fmt::join(parts, ", "));
    parts.push_back(fmt::format("{} ({})", printable(count.name()), with_commas(count.samples())));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void print(const CheckReport& report, bool has_transforms) {
  fmt::print("{} samples in {} classes, {:.1f} MB\n", with_commas(report.samples()),
             with_commas(report.classes_size()), report.bytes() / 1e6);
  std::vector<CheckReport::Count> classes(report.classes().begin(), report.classes().end());
  std::ranges::sort(classes, {},
                    [](const auto& count) { return std::pair(-count.samples(), count.name()); });
  fmt::print("classes:  {}\n", listed(classes));
  std::ranges::reverse(classes);
  if (classes.size() > kShown) fmt::print("smallest: {}\n", listed(classes));
  fmt::print("formats:  {}\n", listed(report.formats()));
  for (const auto& [name, range] :
       {std::pair{"widths: ", report.widths()}, {"heights:", report.heights()}}) {
    fmt::print("{}  {} to {}, median {}\n", name, range.least(), range.most(), range.median());
  }
  fmt::print("sizes:    {}\n", listed(report.sizes(), 5));
  if (has_transforms) fmt::print("become:   {}\n", listed(report.output_sizes(), 5));
  if (report.output_sizes_size() > 1) {
    fmt::print("To share a batch, they must be resized or cropped to one size.\n");
  }
  fmt::print("damaged:  {}\n", report.damaged_size());
  for (const auto& fault : report.damaged()) fmt::print("  {}\n", printable(fault.message()));
  if (!report.unfit().empty()) fmt::print("unfit for the transforms: {}\n", report.unfit_size());
  for (const auto& fault : report.unfit()) fmt::print("  {}\n", printable(fault.message()));
}

}  // namespace

int check_dataset(const WorkloadOptions& options) {
  // Enough that workers seldom idle at a request's end, and few enough to answer within seconds.
  constexpr std::int64_t kSamplesPerWorker = 64;
  Workload work(options, "none");
  work.pipeline.clear_mixers();
  const auto dataset = work.dataset();
  const auto connection = dataset->connect(work.caller, true);
  const auto description = dataset->description(true);
  const std::vector<std::string> paths = paths_in(description->listing());

  proto::ClientMessage request;
  proto::Inspect& inspect = *request.mutable_inspect();
  *inspect.mutable_pipeline() = dataset->pipeline(std::nullopt);
  inspect.mutable_pipeline()->set_cache(proto::CACHE_NONE);
  Census census;
  {
    const ProgressBar progress("Checking", description->size());
    const std::int64_t step = kSamplesPerWorker * std::min(connection->welcome().threads(), 1024);
    for (std::int64_t sample = 0; sample < description->size(); progress.show(sample)) {
      inspect.set_first(sample);
      inspect.set_count(static_cast<int>(std::min(step, description->size() - sample)));
      const auto reply = connection->ask(request, work.caller.timeouts.batch, "check samples");
      for (const auto& found : reply.inspected().samples()) {
        census.add(sample, sample_name(paths, sample), found);
        ++sample;
      }
    }
  }
  const CheckReport report = std::move(census).finish(*description);
  const bool has_transforms = !work.pipeline.transforms().empty();
  options.as_json ? print_json(report) : print(report, has_transforms);
  const bool is_whole = report.damaged().empty() && report.unfit().empty();
  return is_whole ? EXIT_SUCCESS : kFoundFault;
}

}  // namespace stoker
