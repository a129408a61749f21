#pragma once

#include <functional>
#include <optional>
#include <set>

#include "server/cluster/drain.h"
#include "server/control/stats_csv.h"
#include "server/service/session.h"

namespace stoker::service {

/// Tells how the daemon and its job are doing: on request, as CSV, and in the log at the end. For
/// the event loop only.
class Reporter {
 public:
  struct Subject {
    const std::string& service;
    const OpenStream::Shared& parts;
    const cluster::Drain& drain;
    const std::set<std::shared_ptr<Session>>& sessions;
  };

  /// `csv_path` may be empty. Throws ConfigError.
  Reporter(Subject subject, const std::string& csv_path);

  /// Daemons that do not answer within a second are marked silent.
  void ask(bool of_whole_job, const std::function<void(proto::JobStatus)>& answer);
  /// Once a second while there are trainers, and before one is forgotten.
  void tick();
  /// After the loop has stopped. Logs the verdicts, and leaves the other daemons.
  void conclude();

 private:
  proto::Status status() const;
  proto::JobStatus silent_job() const;
  void read_gpus_soon();

  Subject subject_;
  int usable_cpus_;
  std::optional<control::StatsCsv> csv_;
  std::vector<proto::Gpu> gpus_;
  bool may_read_gpus_ = true;
  /// A silent daemon is not sent one question after another.
  std::set<int> yet_to_answer_;
};

}  // namespace stoker::service
