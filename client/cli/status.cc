#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "client/cli/commands.h"
#include "client/cli/control_client.h"
#include "client/cli/survey.h"
#include "client/cli/terminal.h"
#include "common/fail.h"

namespace stoker {
namespace {

std::string percent(double part, double all = 1) {
  return fmt::format("{:.0f}%", all > 0 ? 100 * part / all : 0);
}

std::string describe_node(const proto::Status& node) {
  std::string text = fmt::format("  rank {} of {} on {}: {}", node.rank(), node.size(),
                                 printable(node.host()), node.state());
  if (!node.has_flow()) return text + "\n";
  const proto::CacheStatus& cache = node.cache();
  text += fmt::format(", {} worker(s), {} samples/s, {} samples in all\n", node.threads(),
                      with_commas(node.flow().samples_per_second()),
                      with_commas(node.flow().totals().samples()));
  text += fmt::format(
      "    cache: {:.0f} MB of indexes, {:.0f} of files, {:.0f} packed and {:.0f} of pixels, "
      "within {:.0f}\n",
      cache.index_bytes() / 1e6, cache.file_bytes() / 1e6, cache.packed_bytes() / 1e6,
      cache.pixel_bytes() / 1e6, cache.capacity_bytes() / 1e6);
  if (const proto::DiskCacheStatus& disk = node.disk_cache(); node.has_disk_cache()) {
    text += fmt::format(
        "    disk cache: {:.0f} MB within {:.0f} in {}; {:.0f} MB read, {:.0f} MB written",
        disk.size_bytes() / 1e6, disk.capacity_bytes() / 1e6, printable(disk.folder()),
        disk.bytes_read() / 1e6, disk.bytes_written() / 1e6);
    if (disk.damaged_entries() > 0)
      text += fmt::format(", {:.0f} entries damaged", disk.damaged_entries());
    text += disk.problem().empty()
                ? "\n"
                : "; nothing is added, since " + printable(disk.problem()) + "\n";
  }
  if (const proto::RemoteStatus& remote = node.remote(); node.has_remote()) {
    text += fmt::format(
        "    remote: {:.0f} MB in {} requests, {} retried; of late {:.0f} ms to the first byte and "
        "{:.0f} to the last\n",
        remote.bytes() / 1e6, with_commas(remote.requests()), with_commas(remote.retries()),
        1e3 * remote.latency_seconds(),
        1e3 * (remote.latency_seconds() + remote.transfer_seconds()));
  }
  const proto::Totals& recent = node.flow().recent();
  if (recent.python_samples() > 0) {
    const double scale = 1e3 / recent.python_samples();
    text += fmt::format(
        "    ms a sample in Python: dataset {:.2f}, collation {:.2f}; of those asleep {:.2f}; "
        "waiting "
        "for a CPU {:.2f}\n",
        scale * recent.python_dataset_seconds(), scale * recent.python_collate_seconds(),
        scale * recent.python_asleep_seconds(), scale * recent.python_queued_seconds());
  }
  if (recent.samples() > 0 && recent.worker_seconds() > 0) {
    const double scale = 1e3 / recent.samples();
    text += fmt::format(
        "    ms a sample: read {:.2f}, decode {:.2f}, augment {:.2f}, finish {:.2f}; waiting for "
        "storage {:.2f}, for peers {:.2f}\n",
        scale * recent.read_seconds(), scale * recent.decode_seconds(),
        scale * recent.augment_seconds(), scale * recent.finish_seconds(),
        scale * recent.storage_wait_seconds(), scale * recent.peer_wait_seconds());
  }
  if (node.peers().daemons() < node.size()) text += "    without MPI, so it reads for itself\n";
  for (const proto::Gpu& gpu : node.gpus()) {
    text += fmt::format("    GPU {}: {}, {} in use, {:.1f} of {:.1f} GB\n", gpu.index(),
                        printable(gpu.name()), gpu.has_use() ? percent(gpu.use()) : "?",
                        gpu.memory_used_bytes() / 1e9, gpu.memory_bytes() / 1e9);
  }
  return text;
}

std::vector<std::string> stream_row(const proto::Status& node, const proto::StreamStatus& stream) {
  const proto::Flow& flow = stream.flow();
  const proto::Totals& recent = flow.recent();
  const double cached = recent.pixel_hits() + recent.packed_hits() + recent.file_hits() +
                        recent.disk_hits() + recent.files_borrowed();
  const double loads = cached + recent.files_read();
  return {node.host(),
          std::to_string(stream.pid()),
          stream.program(),
          stream.execution(),
          std::to_string(stream.rank()),
          with_commas(stream.epoch()),
          stream.epoch_size() > 0 ? percent(stream.position(), stream.epoch_size()) : "-",
          with_commas(flow.samples_per_second()),
          with_commas(flow.bytes_per_second() / 1e6),
          percent(flow.waiting_share()),
          fmt::format("{:.1f}", 1e3 * stream.wait_p99_seconds()),
          percent(stream.ring_fill()),
          loads > 0 ? percent(cached, loads) : "-",
          with_commas(flow.totals().damaged_samples()),
          stream.dataset()};
}

/// The verdict comes first, so that it stays on the screen however large the job.
std::string describe(const proto::StatusReport& report) {
  std::string text;
  std::vector<std::string> services;
  for (const auto& job : report.jobs()) {
    if (std::ranges::count(services, job.service()) == 0) services.push_back(job.service());
  }
  for (const std::string& service : services) {
    for (const auto& job : report.jobs()) {
      if (job.service() != service) continue;
      text += printable(service + ": " + job.verdict().finding()) + "\n";
      if (!job.verdict().remedy().empty()) text += "  " + printable(job.verdict().remedy()) + "\n";
    }
    std::vector<std::vector<std::string>> rows{{"node", "pid", "script", "runs", "rank", "epoch",
                                                "done", "samples/s", "MB/s", "waiting", "p99 ms",
                                                "ring", "cached", "damaged", "dataset"}};
    std::string nodes;
    for (const proto::Status& node : report.daemons()) {
      if (node.service() != service) continue;
      nodes += describe_node(node);
      for (const auto& stream : node.streams()) rows.push_back(stream_row(node, stream));
    }
    text += "\n" + (rows.size() > 1 ? as_table(rows, true) + "\n" : "") + nodes + "\n";
  }
  return text;
}

int show(const StatusOptions& options, const char* prefix) {
  const Survey found = survey(find_daemons(options.service));
  if (found.report.jobs().empty()) fail<ServiceError>("{}", fmt::join(found.failures, "; "));
  if (options.as_json) {
    print_json(found.report);
  } else {
    fmt::print("{}{}", prefix, describe(found.report));
    std::fflush(stdout);
  }
  for (const std::string& failure : found.failures) {
    fmt::print(stderr, "stoker: {}\n", printable(failure));
  }
  const auto is_amiss = [](const auto& node) {
    return node.state() == "silent" || node.state() == "stuck";
  };
  const bool is_well =
      found.failures.empty() && std::ranges::none_of(found.report.daemons(), is_amiss);
  return is_well ? EXIT_SUCCESS : kFoundFault;
}

}  // namespace

int show_status(const StatusOptions& options) {
  if (!options.as_url) return show(options, "");
  for (const proto::ControlAddress& daemon : find_daemons(options.service)) {
    fmt::print("{}\n", page_url(daemon));
  }
  return EXIT_SUCCESS;
}

int show_top(const StatusOptions& options) {
  const char* clear = isatty(STDOUT_FILENO) != 0 ? "\033[H\033[J" : "";
  for (int shown = 1;; ++shown) {
    try {
      if (const int code = show(options, clear); shown == options.count) return code;
    } catch (const ServiceError& error) {
      // The daemons may be back in a moment.
      if (shown == 1 || shown == options.count) throw;
      fmt::print("{}", clear);
      std::fflush(stdout);
      fmt::print(stderr, "stoker: {}\n", printable(error.what()));
    }
    std::this_thread::sleep_for(std::chrono::duration<double>(options.interval_seconds));
  }
}

}  // namespace stoker
