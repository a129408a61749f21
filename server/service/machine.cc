#include "server/service/machine.h"

#include <hwy/targets.h>
#include <unistd.h>

#include "common/text.h"
#include "server/cluster/mpi_module.h"
#include "server/system/numa.h"
#include "server/system/resources.h"
#include "stoker/error.h"

namespace stoker::service {

proto::Machine describe_machine(const cache::DiskOptions& disk) {
  proto::Machine machine;
  machine.set_cpus(static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)));
  machine.set_usable_cpus(system::usable_cpus());
  machine.set_numa_nodes(system::Numa().nodes());
  machine.set_vector_level(hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()));
  const system::MemoryRoom room = system::memory_room();
  machine.set_memory_limit_bytes(static_cast<double>(room.limit_bytes));
  machine.set_memory_available_bytes(static_cast<double>(room.available_bytes));
  machine.set_memory_allocated_bytes(static_cast<double>(system::slurm_allocation_bytes()));
  machine.set_cache_bytes(static_cast<double>(system::default_cache_bytes()));
  try {
    const cluster::MpiModule module = cluster::load_mpi();
    machine.set_mpi_library(as_text(module.description));
    machine.set_mpi_module(as_text(module.linked_path));
  } catch (const ServiceError& error) {
    machine.set_mpi_obstacle(as_text(error.what()));
  }
  if (disk.folder.empty()) return machine;
  try {
    cache::DiskFolder(disk).report(*machine.mutable_disk_cache());
  } catch (const ServiceError& error) {
    machine.mutable_disk_cache()->set_folder(as_text(cache::DiskFolder::path_for(disk)));
    machine.mutable_disk_cache()->set_problem(as_text(error.what()));
  }
  return machine;
}

}  // namespace stoker::service
