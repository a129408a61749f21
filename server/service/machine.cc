#include "server/service/machine.h"

#include <hwy/targets.h>
#include <unistd.h>

#include "server/cluster/mpi_module.h"
#include "server/system/numa.h"
#include "server/system/resources.h"
#include "stoker/error.h"

namespace stoker::service {

proto::Machine describe_machine() {
  proto::Machine machine;
  machine.set_cpus(static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)));
  machine.set_usable_cpus(system::usable_cpus());
  machine.set_numa_nodes(system::Numa().nodes());
  machine.set_vector_level(hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()));
  const system::MemoryRoom room = system::memory_room();
  machine.set_memory_limit_bytes(static_cast<double>(room.limit_bytes));
  machine.set_memory_available_bytes(static_cast<double>(room.available_bytes));
  machine.set_cache_bytes(static_cast<double>(system::default_cache_bytes()));
  try {
    machine.set_mpi_library(cluster::mpi_library());
  } catch (const ServiceError& error) {
    machine.set_mpi_obstacle(error.what());
  }
  return machine;
}

}  // namespace stoker::service
