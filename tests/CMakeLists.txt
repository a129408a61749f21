find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
include(GoogleTest)

include_directories(${PROJECT_SOURCE_DIR})

add_custom_target(sanitized_tests DEPENDS stokerd)

function(add_suite name)
  add_executable(${name} ${ARGN})
  compile_in_batches(${name})
  target_link_libraries(${name} PRIVATE GTest::gmock GTest::gtest_main)
  add_dependencies(sanitized_tests ${name})
  target_compile_options(${name} PRIVATE $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O1>)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES TIMEOUT 600 ENVIRONMENT XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}
    ENVIRONMENT_MODIFICATION STOKER_SERVICE=unset:)
endfunction()

file(GLOB_RECURSE server_tests CONFIGURE_DEPENDS common/*.cc server/*.cc)
add_suite(server_test ${server_tests})
target_link_libraries(server_test PRIVATE stoker_server)
target_compile_definitions(server_test PRIVATE STOKER_FORMATS="${CMAKE_CURRENT_SOURCE_DIR}/formats")

add_suite(client_test client/loader_test.cc ../client/nccl/batch_outline.cc)
target_link_libraries(client_test PRIVATE stoker::client)
target_compile_definitions(client_test PRIVATE
  STOKER_EVERY_TRANSFORM="${CMAKE_CURRENT_SOURCE_DIR}/support/every_transform.txt")

if(WITH_MPI)
  add_executable(meet client/meet.cc)
  target_link_libraries(meet PRIVATE stoker::client)
endif()

add_library(nvml_double SHARED cuda/nvml_double.cc)
set_target_properties(nvml_double PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/double)

if(WITH_CUDA)
  add_library(nvtx_listener MODULE cuda/nvtx_listener.cc)
  target_include_directories(nvtx_listener SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})

  add_library(cuda_double OBJECT cuda/double.cc cuda/runtime.cc)
  target_link_libraries(cuda_double PUBLIC stoker_staging)

  add_suite(staging_test cuda/kernel_test.cc cuda/staging_test.cc)
  target_link_libraries(staging_test PRIVATE cuda_double stoker_staging stoker_engine)
  if(WITH_NCCL)
    target_sources(staging_test PRIVATE cuda/nccl_test.cc ../client/nccl/batch_outline.cc
      ../client/nccl/communicator.cc)
    target_include_directories(staging_test SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  endif()
  if(STOKER_PYTHON)
    add_python_package(stoker_python_double ${PROJECT_BINARY_DIR}/python-double
      "cuda_double;stoker_staging")
    # In this order, ccache has the bindings already.
    add_dependencies(stoker_python_double stoker_python)
  endif()
endif()

if(WITH_NCCL)
  add_suite(gpu_test gpu/gpu_test.cc gpu/slow_kernel.cu)
  target_link_libraries(gpu_test PRIVATE stoker::nccl CUDA::cudart_static)

  add_executable(gpu_bench gpu/gpu_bench.cc)
  target_link_libraries(gpu_bench PRIVATE stoker_engine stoker_gpu CUDA::cudart_static)
endif()

add_executable(decode_bench bench/decode_bench.cc)
target_link_libraries(decode_bench PRIVATE stoker_server benchmark::benchmark)
add_executable(gauges_bench bench/gauges_bench.cc)
target_link_libraries(gauges_bench PRIVATE stoker_server benchmark::benchmark_main)
add_executable(far_server bench/far_server.cc)
target_link_libraries(far_server PRIVATE stoker_common)
add_library(without_avx512 MODULE bench/without_avx512.cc)
target_link_libraries(without_avx512 PRIVATE PkgConfig::hwy)
add_library(faulty_storage MODULE support/faulty_storage.cc)
target_include_directories(faulty_storage PRIVATE ../common/include)

# tests/fuzz/run builds the real things with Clang. This keeps them compiling.
file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/*.cc)
add_library(fuzzers OBJECT ${fuzzers})
target_compile_options(fuzzers PRIVATE -O0)
target_link_libraries(fuzzers PRIVATE stoker_server)
