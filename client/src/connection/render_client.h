#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "client/src/connection/connection.h"
#include "common/mapping.h"
#include "stoker/batch.h"

namespace stoker {

/// Has a daemon run collated programs at once, outside any stream. For one thread at a time.
class RenderClient {
 public:
  struct Result {
    /// They hold until the next call.
    std::vector<Array> arrays;
    /// The programs whose rows have not been written.
    std::vector<int> failed;
    double daemon_seconds = 0;
  };

  /// `request` has all but the programs.
  RenderClient(DaemonAddress daemon, proto::Render request, Seconds limit)
      : daemon_(std::move(daemon)), request_(std::move(request)), limit_(limit) {}

  /// Nothing if the daemon is away or does not answer. It is never waited for or started, since
  /// the caller can do without. Throws ConfigError if the programs are not valid.
  std::optional<Result> render(proto::CollatedPrograms programs);

 private:
  DaemonAddress daemon_;
  proto::Render request_;
  Seconds limit_;
  std::unique_ptr<Connection> connection_;
  std::shared_ptr<Mapping> memory_;
  std::chrono::steady_clock::time_point retry_at_;
};

}  // namespace stoker
