// Plain C99 with MPI 3.0, for any site's compiler.

#include "mpi_calls.h"

#include <mpi.h>
#include <stddef.h>

union Handle {
  struct MpiHandle opaque;
  MPI_Comm channel;
  MPI_Request request;
  MPI_Message message;
};

typedef char HandlesFit[sizeof(union Handle) == sizeof(struct MpiHandle) ? 1 : -1];

static MPI_Comm comm_of(struct MpiHandle channel) { return (union Handle){channel}.channel; }

static enum MpiThreads init(enum MpiThreads wanted) {
  int granted = MPI_THREAD_SINGLE;
  MPI_Init_thread(NULL, NULL, wanted == kMpiMultiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED,
                  &granted);
  if (granted < MPI_THREAD_FUNNELED) return kMpiSingle;
  return granted < MPI_THREAD_MULTIPLE ? kMpiFunneled : kMpiMultiple;
}

static void finalize(void) { MPI_Finalize(); }

static struct MpiPlace place(void) {
  struct MpiPlace found = {0, 0, 0, 0};
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_rank(MPI_COMM_WORLD, &found.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &found.size);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_rank(host, &found.host_rank);
  MPI_Comm_size(host, &found.host_size);
  MPI_Comm_free(&host);
  return found;
}

static void gather(const void* own, void* all, int size_bytes) {
  MPI_Allgather(own, size_bytes, MPI_BYTE, all, size_bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static int minimum(int own) {
  int least = 0;
  MPI_Allreduce(&own, &least, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  return least;
}

static struct MpiHandle new_channel(void) {
  union Handle made = {{0}};
  MPI_Comm_dup(MPI_COMM_WORLD, &made.channel);
  return made.opaque;
}

static struct MpiHandle world(void) {
  union Handle made = {{0}};
  made.channel = MPI_COMM_WORLD;
  return made.opaque;
}

static bool probe(struct MpiHandle channel, int tag, struct MpiArrival* arrival) {
  union Handle made = {{0}};
  int found = 0;
  MPI_Status status;
  MPI_Improbe(MPI_ANY_SOURCE, tag, comm_of(channel), &found, &made.message, &status);
  if (!found) return false;
  arrival->message = made.opaque;
  arrival->peer = status.MPI_SOURCE;
  MPI_Get_count(&status, MPI_BYTE, &arrival->size_bytes);
  return true;
}

static struct MpiHandle start_send(struct MpiHandle channel, int peer, int tag, const void* data,
                                   int size_bytes, bool is_synchronous) {
  union Handle made = {{0}};
  if (is_synchronous) {
    MPI_Issend(data, size_bytes, MPI_BYTE, peer, tag, comm_of(channel), &made.request);
  } else {
    MPI_Isend(data, size_bytes, MPI_BYTE, peer, tag, comm_of(channel), &made.request);
  }
  return made.opaque;
}

static struct MpiHandle start_receive(struct MpiHandle channel, int peer, int tag, void* data,
                                      int size_bytes) {
  union Handle made = {{0}};
  MPI_Irecv(data, size_bytes, MPI_BYTE, peer, tag, comm_of(channel), &made.request);
  return made.opaque;
}

static struct MpiHandle start_receive_probed(const struct MpiArrival* arrival, void* data) {
  union Handle probed = {arrival->message};
  union Handle made = {{0}};
  MPI_Imrecv(data, arrival->size_bytes, MPI_BYTE, &probed.message, &made.request);
  return made.opaque;
}

static struct MpiHandle start_barrier(struct MpiHandle channel) {
  union Handle made = {{0}};
  MPI_Ibarrier(comm_of(channel), &made.request);
  return made.opaque;
}

static bool test(struct MpiHandle* request) {
  union Handle tested = {*request};
  int complete = 0;
  MPI_Test(&tested.request, &complete, MPI_STATUS_IGNORE);
  *request = tested.opaque;
  return complete != 0;
}

const struct MpiCalls stoker_mpi_calls_1 = {.init = init,
                                            .finalize = finalize,
                                            .place = place,
                                            .gather = gather,
                                            .minimum = minimum,
                                            .new_channel = new_channel,
                                            .world = world,
                                            .probe = probe,
                                            .send = start_send,
                                            .receive = start_receive,
                                            .receive_probed = start_receive_probed,
                                            .barrier = start_barrier,
                                            .test = test};
