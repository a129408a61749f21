#pragma once
// The MPI calls that the daemon makes, free of any library's types. mpi_calls.c is the only source
// that sees mpi.h. It becomes a module for each ABI, and `stoker build-mpi` compiles it for others.
//
// Users keep those modules across upgrades, so a change to this file needs a new name for the
// exported table. An MPI error ends the job, which is MPI's default.

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A communicator, a request or a matched message.
struct MpiHandle {
  uint64_t bits;
};

enum MpiThreads { kMpiSingle, kMpiFunneled, kMpiMultiple };

struct MpiPlace {
  int rank;
  int size;
  int host_rank;
  int host_size;
};

struct MpiArrival {
  struct MpiHandle message;
  int peer;
  int size_bytes;
};

struct MpiCalls {
  // These are collective over the world, and block.
  enum MpiThreads (*init)(enum MpiThreads wanted);
  void (*finalize)(void);
  struct MpiPlace (*place)(void);
  /// `all` takes so many bytes for each rank.
  void (*gather)(const void* own, void* all, int size_bytes);
  int (*minimum)(int own);
  struct MpiHandle (*new_channel)(void);

  /// The channel that needs no making.
  struct MpiHandle (*world)(void);
  /// Matches a message from any peer, which must then be received.
  bool (*probe)(struct MpiHandle channel, int tag, struct MpiArrival* arrival);

  // These return a request at once.
  struct MpiHandle (*send)(struct MpiHandle channel, int peer, int tag, const void* data,
                           int size_bytes, bool is_synchronous);
  struct MpiHandle (*receive)(struct MpiHandle channel, int peer, int tag, void* data,
                              int size_bytes);
  struct MpiHandle (*receive_probed)(const struct MpiArrival* arrival, void* data);
  struct MpiHandle (*barrier)(struct MpiHandle channel);

  /// Whether the request is complete. It may be asked again after that.
  bool (*test)(struct MpiHandle* request);
};

__attribute__((visibility("default"))) extern const struct MpiCalls stoker_mpi_calls_1;

#ifdef __cplusplus
}
#endif
