#pragma once

#include <string>

#include "server/cluster/link.h"

namespace stoker::cluster {

/// What the launcher's environment says of this daemon.
struct Launch {
  Membership membership;
  /// The launcher has prepared for MPI_Init.
  bool offers_mpi = false;
  /// As JOB.STEP, where daemons are that step's very tasks.
  std::string slurm_step;
  /// How many are to move files between daemons. This one comes from a flag.
  int peer_threads = 1;

  static Launch from_environment();
};

}  // namespace stoker::cluster
