#include "client/cli/survey.h"

#include <algorithm>
#include <map>
#include <set>

#include "client/cli/control_client.h"
#include "common/control_file.h"
#include "common/environment.h"
#include "common/fail.h"
#include "common/json.h"

namespace stoker {

std::vector<proto::ControlAddress> find_daemons(const std::optional<std::string>& service) {
  for (const auto list : {live_control_addresses, remote_control_addresses}) {
    auto daemons = list();
    std::erase_if(daemons, [&](const auto& found) {
      return service && found.service() != service && found.slurm_job() != service;
    });
    if (!daemons.empty()) return daemons;
  }
  fail<ServiceError>("no daemon of yours{} runs on {}, or is registered in {}",
                     service ? fmt::format(" named '{}'", *service) : "", host_name(),
                     user_cache_folder().string());
}

Survey survey(const std::vector<proto::ControlAddress>& daemons) {
  // A job may have hundreds of nodes, and each try may take seconds.
  constexpr int kTriesPerService = 3;
  Survey result;
  std::set<std::pair<std::string, int>> covered;
  std::map<std::string, std::vector<std::pair<int, std::string>>> failures;
  for (const proto::ControlAddress& daemon : daemons) {
    auto& failed = failures[daemon.service()];
    if (covered.contains({daemon.service(), daemon.rank()}) || failed.size() == kTriesPerService) {
      continue;
    }
    try {
      proto::JobStatus job;
      if (!from_json(ask_control_port(daemon, "/v1/status?scope=job"), job)) {
        fail<ServiceError>("what answers for service '{}' is no stokerd", daemon.service());
      }
      proto::StatusReport::Job& summary = *result.report.add_jobs();
      summary.set_service(job.service());
      *summary.mutable_verdict() = job.verdict();
      for (const proto::Status& node : job.daemons()) {
        covered.emplace(daemon.service(), node.rank());
        *result.report.add_daemons() = node;
      }
    } catch (const ServiceError& error) {
      failed.emplace_back(daemon.rank(), error.what());
    }
  }
  for (const auto& [service, failed] : failures) {
    const auto unheard = std::ranges::find_if(failed, [&, &name = service](const auto& failure) {
      return !covered.contains({name, failure.first});
    });
    if (unheard != failed.end()) result.failures.push_back(unheard->second);
  }
  return result;
}

}  // namespace stoker
