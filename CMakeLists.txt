cmake_minimum_required(VERSION 3.25)
project(stoker VERSION 0.1.0 LANGUAGES NONE)

# AUTO builds a part if its toolkit is found; ON insists on it.
set(STOKER_CUDA AUTO CACHE STRING "GPU staging: AUTO, ON or OFF")
set(STOKER_NCCL AUTO CACHE STRING "The stoker::nccl library: AUTO, ON or OFF")
set(STOKER_MPI AUTO CACHE STRING "The daemon's MPI module: AUTO, ON or OFF")
set(STOKER_OPENMPI_HEADERS "" CACHE PATH "The folder of an mpi.h, for a module that suits any Open MPI")
set(STOKER_MPICH_HEADERS "" CACHE PATH "The same for any library with MPICH's ABI")
set(STOKER_SANITIZE "" CACHE STRING "Sanitizer flags, as tests/sanitize gives them")
option(STOKER_UNITY "Compile sources in batches, which is twice as quick from scratch" ON)
option(STOKER_PYTHON "Build the Python package" OFF)
option(STOKER_EXAMPLES "Build the example trainers" OFF)
option(STOKER_TESTS "Build the tests and benchmarks" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, Debug or None" FORCE)
endif()
include(deploy/dependencies.cmake)

find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Fused multiply-add would make results depend on the CPU.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-ffp-contract=off>")

# Libraries' headers take longer than most sources, and a batch reads them once. So names in
# anonymous namespaces must differ within the target.
function(compile_in_batches target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${STOKER_UNITY} UNITY_BUILD_BATCH_SIZE 15)
  # GCC takes the sources of a batch for headers.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endfunction()

# Lets the target, and those that link it, include the headers in one folder by their paths from the
# project's root. With the root itself on the include path, anything could include anything.
function(share_headers target folder)
  set(root ${PROJECT_BINARY_DIR}/include/${target})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${root})
endfunction()

# Sets WITH_<part>.
function(decide_part part found needs)
  if(STOKER_${part} AND found)
    set(WITH_${part} ON PARENT_SCOPE)
    message(STATUS "Stoker: building with ${part}")
  elseif(STOKER_${part} AND NOT STOKER_${part} STREQUAL "AUTO")
    message(FATAL_ERROR "STOKER_${part} is ${STOKER_${part}}, which needs ${needs}")
  else()
    message(STATUS "Stoker: building without ${part}")
  endif()
endfunction()

# Writes a source that defines `name`, a `const char* const` with the text of `file`.
function(embed_text source name file)
  file(READ ${file} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  string(REGEX MATCH "(.*)::(.*)" name ${name})
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
namespace @CMAKE_MATCH_1@ {
extern const char* const @CMAKE_MATCH_2@ = R"embedded(@text@)embedded";
}
]])
endfunction()

if(STOKER_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS C CXX)
endif()
decide_part(MPI "${MPI_C_FOUND}" "an MPI library and its headers")

if(STOKER_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()
decide_part(CUDA "${CMAKE_CUDA_COMPILER}" "nvcc on PATH")
if(WITH_CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
  find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    # Machine code for each family, and PTX for whatever is newer.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 90)
    if(CUDAToolkit_VERSION VERSION_LESS 13)
      list(PREPEND CMAKE_CUDA_ARCHITECTURES 70-real)
    endif()
    if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
      list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
    endif()
  endif()
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  enable_language(CUDA)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
    set(NCCL_FOUND ON)
  endif()
endif()
decide_part(NCCL "${NCCL_FOUND}" "CUDA, and NCCL with its header")

add_subdirectory(proto)
# Generated code stays as plain as protobuf's library, which it calls.
separate_arguments(sanitizers UNIX_COMMAND "${STOKER_SANITIZE}")
if(sanitizers)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-g1;${sanitizers}>")
  add_link_options(${sanitizers})
endif()
add_subdirectory(common)
add_subdirectory(server)
add_subdirectory(client)
if(STOKER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
