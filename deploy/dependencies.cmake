# Finds the compiler and the libraries. If any are missing, it names them all in one message.

set(missing_names)
set(missing_debian)
set(missing_conda)

macro(note_unless found name debian conda)
  if(NOT ${found})
    list(APPEND missing_names "${name}")
    list(APPEND missing_debian ${debian})
    list(APPEND missing_conda ${conda})
  endif()
endmacro()

# Further arguments go to find_package.
macro(need_package name debian conda)
  if(has_compiler)
    find_package(${name} ${ARGN} QUIET)
  endif()
  note_unless(${name}_FOUND ${name} "${debian}" "${conda}")
endmacro()

# Makes the target PkgConfig::<name>, from the modules that the further arguments name.
macro(need_module name debian conda)
  if(PkgConfig_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET GLOBAL ${ARGN})
  endif()
  note_unless(${name}_FOUND ${ARGV3} "${debian}" "${conda}")
endmacro()

find_program(has_compiler NAMES c++ g++ clang++ NO_CACHE)
if(DEFINED ENV{CXX} OR CMAKE_CXX_COMPILER)
  set(has_compiler ON)
endif()
note_unless(has_compiler "a C++20 compiler" g++ cxx-compiler)
if(has_compiler)
  enable_language(C CXX)
  find_package(Threads REQUIRED)
  # From version 22 on, only protobuf's own package knows what it must be linked with.
  find_package(protobuf CONFIG QUIET)
endif()

if(NOT protobuf_FOUND)
  # deploy/setup.sh builds this one, which can share a process with libtorch's.
  find_library(Protobuf_LIBRARY libprotobuf.a NO_DEFAULT_PATH PATH_SUFFIXES stoker-dev/protobuf
    PATHS ENV CMAKE_LIBRARY_PATH $ENV{XDG_CACHE_HOME} $ENV{HOME}/.cache)
  need_package(Protobuf libprotobuf-dev libprotobuf 3.21)
  note_unless(Protobuf_PROTOC_EXECUTABLE protoc protobuf-compiler libprotobuf)
endif()
need_package(Boost libboost1.81-dev libboost-devel 1.81)
need_package(CLI11 libcli11-dev cli11)
need_package(CURL libcurl4-openssl-dev libcurl 7.61)
need_package(fmt libfmt-dev fmt)
need_package(GIF libgif-dev giflib 5.1)
need_package(JPEG libjpeg-dev libjpeg-turbo)
need_package(LibArchive libarchive-dev libarchive)
need_package(OpenSSL libssl-dev openssl COMPONENTS Crypto)
need_package(PNG libpng-dev libpng)
need_package(spdlog libspdlog-dev spdlog)
need_package(TIFF libtiff-dev libtiff)
need_package(ZLIB zlib1g-dev zlib)
if(STOKER_PYTHON)
  need_package(Python python3-dev python 3.10
    COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
endif()

need_package(PkgConfig pkg-config pkg-config)
need_module(avif libavif-dev libavif libavif>=0.11)
need_module(deflate libdeflate-dev libdeflate libdeflate)
need_module(exif libexif-dev libexif libexif)
need_module(hwloc libhwloc-dev "libhwloc;libxml2-devel" hwloc>=2.5)
need_module(hwy libhwy-dev libhwy libhwy>=1.0.3)
need_module(webp libwebp-dev libwebp-base libwebp libwebpdemux)
need_module(xxhash libxxhash-dev xxhash libxxhash)
need_module(zstd libzstd-dev zstd libzstd)

if(missing_names)
  list(REMOVE_DUPLICATES missing_conda)
  list(JOIN missing_names ", " missing_names)
  list(JOIN missing_debian " " missing_debian)
  list(JOIN missing_conda " " missing_conda)
  message(FATAL_ERROR
    "Stoker cannot be built, since these are missing or too old: ${missing_names}.\n"
    "On Debian 12 or Ubuntu, run\n"
    " sudo apt-get install ${missing_debian}\n"
    "Without root, run this in a conda environment\n"
    " conda install -c conda-forge ${missing_conda}\n"
    "Stoker's wheel needs none of them. See docs/install.md.")
endif()
