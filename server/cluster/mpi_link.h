#pragma once

#include "server/cluster/link.h"

struct MpiCalls;

namespace stoker::cluster {

/// Starts MPI, or throws. The link has fewer channels if MPI or another daemon allows no more.
std::unique_ptr<Link> open_mpi_link(const MpiCalls& mpi, int channels);

}  // namespace stoker::cluster
