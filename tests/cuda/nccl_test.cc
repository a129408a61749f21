// stoker::nccl on the CUDA double, and on a double of a non-blocking NCCL with one rank.

#include "stoker/nccl.h"

#include <gtest/gtest.h>

#include <cstring>
#include <thread>

#include "tests/cuda/double.h"

namespace {

/// What each broadcast read, at the time when its stream got to it.
std::vector<std::string> sent;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ncclResult_t ncclGetUniqueId(ncclUniqueId* /*id*/) { return ncclSuccess; }
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int /*size*/, ncclUniqueId /*id*/,
                                    int /*rank*/, ncclConfig_t* /*config*/) {
  *comm = reinterpret_cast<ncclComm_t>(&sent);
  return ncclInProgress;
}
ncclResult_t ncclCommGetAsyncError(ncclComm_t /*comm*/, ncclResult_t* state) {
  return *state = ncclSuccess;
}
ncclResult_t ncclCommFinalize(ncclComm_t /*comm*/) { return ncclSuccess; }
ncclResult_t ncclCommDestroy(ncclComm_t /*comm*/) { return ncclSuccess; }
ncclResult_t ncclCommAbort(ncclComm_t /*comm*/) { return ncclSuccess; }
const char* ncclGetErrorString(ncclResult_t /*result*/) { return "the double refuses"; }
const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

/// A non-blocking communicator may queue its work from a thread of its own.
ncclResult_t ncclBcast(void* data, std::size_t count, ncclDataType_t /*type*/, int /*root*/,
                       ncclComm_t /*comm*/, cudaStream_t stream) {
  std::thread([=] {
    stoker::cuda_double::launch_kernel(stream, std::chrono::milliseconds(20));
    stoker::cuda_double::launch_function(
        stream, [=] { sent.emplace_back(static_cast<const char*>(data), count); });
  }).join();
  return ncclInProgress;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace stoker {
namespace {

TEST(Nccl, ABroadcastKeepsItsPlaceOnAnyStream) {
  cuda_double::reset({});
  cudaStream_t created = nullptr;
  cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking);
  nccl::Communicator alone({.rank = 0, .world_size = 1});
  for (cudaStream_t stream : {created, cudaStreamLegacy, cudaStreamPerThread}) {
    const auto memory = std::make_shared<std::array<char, 4>>();
    const auto fill = [&](const char* text) {
      cuda_double::launch_function(stream, [=] { std::memcpy(memory->data(), text, 4); });
    };
    Batch batch{.indices = {0}, .valid = {true}, .device = 0};
    batch.arrays.push_back({.name = "image", .dtype = DType::kUint8, .shape = {4}, .data = memory});

    fill("this");
    const auto result = alone.broadcast(batch, stream);
    fill("next");
    cuda_double::drain();

    EXPECT_EQ(sent.back(), "this") << stream;
    EXPECT_EQ(result.value_or(Batch()).stream, stream);
  }
}

}  // namespace
}  // namespace stoker
