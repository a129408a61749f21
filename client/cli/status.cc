#include <fmt/format.h>

#include <algorithm>

#include "client/cli/commands.h"
#include "client/cli/control_client.h"
#include "common/control_file.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/json.h"

namespace stoker {
namespace {

/// A name must not steer the terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char byte) { return std::iscntrl(byte) != 0; }, '?');
  return text;
}

void print(const proto::Status& status) {
  fmt::print("{}: rank {} of {} on {}, {} thread(s), {:.0f} samples/s, {:.0f} samples in all\n",
             printable(status.service()), status.rank(), status.size(), status.host(),
             status.threads(), status.samples_per_second(), status.samples());
  const proto::CacheStatus& cache = status.cache();
  fmt::print("  cache: {:.0f} MB of indexes, {:.0f} of files and {:.0f} of pixels, within {:.0f}\n",
             cache.index_bytes() / 1e6, cache.file_bytes() / 1e6, cache.pixel_bytes() / 1e6,
             cache.capacity_bytes() / 1e6);
  for (const proto::StreamStatus& stream : status.streams()) {
    fmt::print("  trainer {} of {}: {:.0f} samples/s, ring {:.0f} MB, {}\n", stream.rank(),
               stream.world_size(), stream.samples_per_second(), stream.ring_bytes() / 1e6,
               printable(stream.dataset()));
  }
}

}  // namespace

void show_status(const std::optional<std::string>& service, bool as_json) {
  auto daemons = live_control_addresses();
  std::erase_if(daemons, [&](const auto& found) { return service && found.service() != service; });
  if (daemons.empty()) {
    fail<ServiceError>("no daemon of yours{} runs on {}",
                       service ? fmt::format(" named '{}'", *service) : "", host_name());
  }
  std::vector<std::string> answers;
  std::vector<std::string> failures;
  for (const proto::ControlAddress& daemon : daemons) {
    try {
      answers.push_back(ask_control_port(daemon, "/v1/status"));
      answers.back().pop_back();
    } catch (const ServiceError& error) {
      failures.emplace_back(error.what());
    }
  }
  if (as_json) {
    fmt::print("{{\"daemons\":[{}]}}\n", fmt::join(answers, ","));
  } else {
    for (const std::string& answer : answers) {
      proto::Status status;
      from_json(answer, status);
      print(status);
    }
  }
  if (!failures.empty()) fail<ServiceError>("{}", fmt::join(failures, "; "));
}

}  // namespace stoker
