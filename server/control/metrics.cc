#include "server/control/metrics.h"

#include <fmt/format.h>

#include <map>

namespace stoker::control {
namespace {

template <class Value>
std::string label(const char* name, const Value& value) {
  std::string text = fmt::format(",{}=\"", name);
  for (const char letter : fmt::format("{}", value)) {
    if (letter == '\\' || letter == '"' || letter == '\n') text += '\\';
    text += letter == '\n' ? 'n' : letter;
  }
  return text + '"';
}

/// The format wants each metric's lines together.
class Families {
 public:
  void add(const std::string& name, const std::string& help, const std::string& labels,
           double value) {
    std::string& lines = families_[name];
    if (lines.empty()) {
      lines = fmt::format("# HELP stoker_{0} {1}\n# TYPE stoker_{0} {2}\n", name, help,
                          name.ends_with("_total") ? "counter" : "gauge");
    }
    lines += fmt::format("stoker_{}{{{}}} {}\n", name, labels.substr(1), value);
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, lines] : families_) all += lines;
    return all;
  }

 private:
  std::map<std::string, std::string> families_;
};

void add_totals(const std::string& prefix, const proto::Totals& totals, const std::string& labels,
                Families& out) {
  const auto add = [&](const char* name, const char* help, double value,
                       const std::string& more = "") {
    out.add(prefix + name + "_total", help, labels + more, value);
  };
  add("samples", "Samples made, prefetched ones included.", totals.samples());
  add("batches", "Batches made.", totals.batches());
  add("batch_bytes", "Bytes of the batches made.", totals.bytes());
  add("damaged_samples", "Rows whose file was damaged.", totals.damaged_samples());
  for (const auto& [source, count] : {std::pair{"pixel_cache", totals.pixel_hits()},
                                      {"packed_cache", totals.packed_hits()},
                                      {"file_cache", totals.file_hits()},
                                      {"disk_cache", totals.disk_hits()},
                                      {"peer", totals.files_borrowed()},
                                      {"storage", totals.files_read()}}) {
    add("loads", "Samples, by where they came from.", count, label("source", source));
  }
  add("index_hits", "Samples decoded with a seek index.", totals.index_hits());
  add("borrowed_bytes", "Bytes from other daemons that were used.", totals.peer_bytes());
  for (const auto& [stage, seconds] : {std::pair{"read", totals.read_seconds()},
                                       {"decode", totals.decode_seconds()},
                                       {"augment", totals.augment_seconds()},
                                       {"finish", totals.finish_seconds()},
                                       {"storage_wait", totals.storage_wait_seconds()},
                                       {"peer_wait", totals.peer_wait_seconds()}}) {
    add("stage_seconds", "The workers' time, by stage.", seconds, label("stage", stage));
  }
  add("trainer_wait_seconds", "Trainers' time in asking for batches.",
      totals.trainer_wait_seconds());
  add("trainer_step_seconds", "Trainers' time between batches.", totals.trainer_step_seconds());
  add("hand_over_seconds", "The part of the wait after a batch was ready.",
      totals.hand_over_seconds());
  for (const auto& [stage, seconds] : {std::pair{"dataset", totals.python_dataset_seconds()},
                                       {"collate", totals.python_collate_seconds()},
                                       {"cpu_wait", totals.python_queued_seconds()}}) {
    add("python_seconds", "The time of Python code, by stage.", seconds, label("stage", stage));
  }
  add("copy_seconds", "Time of the copies to the GPU.", totals.copy_seconds());
}

void add_stream(const proto::StreamStatus& stream, std::string labels, Families& out) {
  labels += label("stream", stream.id()) + label("rank", stream.rank()) +
            label("dataset", stream.dataset());
  add_totals("stream_", stream.flow().totals(), labels, out);
  out.add("stream_epoch", "The epoch of the trainer's next batch.", labels, stream.epoch());
  out.add("stream_position", "Samples of the epoch that all ranks have taken.", labels,
          stream.position());
  out.add("stream_ring_bytes", "The size of the ring.", labels, stream.ring_bytes());
  out.add("stream_ring_fill_ratio", "Slots with a batch that is ready.", labels,
          stream.ring_fill());
  out.add("stream_waiting_ratio", "The trainer's time spent waiting, over the last ten seconds.",
          labels, stream.flow().waiting_share());
  for (const auto& [percentile, seconds] : {std::pair{50, stream.wait_p50_seconds()},
                                            {90, stream.wait_p90_seconds()},
                                            {99, stream.wait_p99_seconds()}}) {
    out.add("stream_wait_seconds", "The wait for one of the last 1,024 batches.",
            labels + label("percentile", percentile), seconds);
  }
}

void add_gpu(const proto::Gpu& gpu, std::string labels, Families& out) {
  labels += label("gpu", gpu.index()) + label("name", gpu.name());
  if (gpu.has_use()) out.add("gpu_use_ratio", "Time in which a kernel ran.", labels, gpu.use());
  if (!gpu.has_memory_bytes()) return;
  out.add("gpu_memory_bytes", "The GPU's memory.", labels, gpu.memory_bytes());
  out.add("gpu_memory_used_bytes", "The GPU's memory in use.", labels, gpu.memory_used_bytes());
}

void add_daemon(const proto::Status& node, Families& out) {
  const std::string labels =
      label("service", node.service()) + label("host", node.host()) + label("daemon", node.rank());
  out.add("ready", "1 if the daemon serves, and is not draining, stuck or silent.", labels,
          node.state() == "serving" ? 1 : 0);
  if (!node.has_flow()) return;
  add_totals("", node.flow().totals(), labels, out);
  out.add("workers", "Threads that decode.", labels, node.threads());
  out.add("verdict", "1 for what the node's bottleneck is.",
          labels + label("cause", node.verdict().cause()), 1);
  const proto::CacheStatus& cache = node.cache();
  out.add("cache_capacity_bytes", "What the cache may hold.", labels, cache.capacity_bytes());
  for (const auto& [tier, size_bytes] : {std::pair{"index", cache.index_bytes()},
                                         {"file", cache.file_bytes()},
                                         {"packed", cache.packed_bytes()},
                                         {"pixel", cache.pixel_bytes()}}) {
    out.add("cache_bytes", "What the cache holds.", labels + label("tier", tier), size_bytes);
  }
  if (const proto::DiskCacheStatus& disk = node.disk_cache(); node.has_disk_cache()) {
    out.add("disk_cache_capacity_bytes", "What the disk cache may hold.", labels,
            disk.capacity_bytes());
    out.add("disk_cache_bytes", "What the disk cache holds.", labels, disk.size_bytes());
    out.add("disk_cache_damaged_total", "Entries that failed their checksum.", labels,
            disk.damaged_entries());
  }
  if (const proto::RemoteStatus& remote = node.remote(); node.has_remote()) {
    out.add("remote_requests_total", "Requests to HTTP servers and S3.", labels, remote.requests());
    out.add("remote_retries_total", "Those that failed, and were made again.", labels,
            remote.retries());
    out.add("remote_bytes_total", "Bytes from HTTP servers and S3.", labels, remote.bytes());
    out.add("remote_latency_seconds", "Of late, until an answer's first byte.", labels,
            remote.latency_seconds());
  }
  out.add("lent_bytes_total", "Bytes sent to other daemons.", labels, node.peers().bytes_lent());
  out.add("late_loans_total", "Samples read directly because their owner was too slow.", labels,
          node.peers().late());
  for (const proto::StreamStatus& stream : node.streams()) add_stream(stream, labels, out);
  for (const proto::Gpu& gpu : node.gpus()) add_gpu(gpu, labels, out);
}

}  // namespace

std::string to_metrics(const proto::JobStatus& job) {
  Families families;
  for (const proto::Status& node : job.daemons()) add_daemon(node, families);
  return families.text();
}

}  // namespace stoker::control
