if(NOT WITH_CUDA)
  add_library(stoker_gpu STATIC no_cuda.cc)
  target_link_libraries(stoker_gpu PRIVATE stoker_engine)
  return()
endif()

# The staging logic, apart from the kernel and the driver, so that tests can put a double under it.
add_library(stoker_staging OBJECT
  block_pool.cc
  device_stager.cc
  fence.cc
  pinned_stager.cc
  runtime.cc)
compile_in_batches(stoker_staging)
target_include_directories(stoker_staging SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${NVTX_INCLUDE_DIR})
target_link_libraries(stoker_staging PUBLIC stoker_engine)

add_library(stoker_gpu STATIC driver.cc finish_kernel.cu)
target_include_directories(stoker_gpu PRIVATE ../include)
# Mixing must give the daemon's very bits.
target_compile_options(stoker_gpu PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>)
# Before glibc 2.34 the runtime needs librt, which CMake does not find in a sysroot.
target_link_libraries(stoker_gpu PRIVATE stoker_staging CUDA::cudart_static rt)
