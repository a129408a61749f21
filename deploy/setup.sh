# shellcheck shell=bash
# What deploy/demo and the scripts under tests/ share. Source it; it needs Debian 12 or its kin.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${STOKER_BUILD:-$root/build}
# Exported for the scripts that tests run, which have a cache folder of their own.
export STOKER_TOOLS=${STOKER_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/stoker-dev}
tools=$STOKER_TOOLS

# shellcheck disable=SC2034
build_packages=(
  ccache cmake dpkg-dev g++ ninja-build pkg-config protobuf-compiler
  libarchive-dev libavif-dev libboost1.81-dev libcli11-dev libcurl4-openssl-dev libdeflate-dev
  libexif-dev libfmt-dev libgif-dev libhwloc-dev libhwy-dev libjpeg-dev libopenmpi-dev
  libpng-dev libprotobuf-dev libspdlog-dev libssl-dev libtiff-dev libwebp-dev libxxhash-dev
  libzstd-dev openmpi-bin zlib1g-dev
)

# Lets checkouts in different folders share compiled objects.
export CCACHE_BASEDIR=$root
export CCACHE_DIR=${CCACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/ccache}
export CMAKE_LIBRARY_PATH=$tools/protobuf${CMAKE_LIBRARY_PATH:+:$CMAKE_LIBRARY_PATH}
# Open MPI refuses root, and more ranks than cores, unless it is told.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1
[[ -x /usr/local/cuda/bin/nvcc ]] && PATH=$PATH:/usr/local/cuda/bin

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_packages() {
  local missing=() package
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Takes a folder's name and packages. Installing those would start a server, or change the
# machine's MPI.
unpack_packages() {
  local folder=$tools/$1 package
  shift
  [[ ! -d $folder/usr ]] || return 0
  mkdir -p "$folder"
  as_root apt-get update -qq
  (cd "$folder" && apt-get download -qq "$@" &&
    for package in *.deb; do dpkg -x "$package" . && rm "$package"; done)
}

# Sets abi_modules to the arguments with which CMake builds the modules for both common ABIs.
unpack_mpi_libraries() {
  local below
  below=$(dpkg-architecture -q DEB_HOST_MULTIARCH)
  unpack_packages mpi-mpich libmpich12 libmpich-dev mpich
  unpack_packages mpi-openmpi libopenmpi-dev
  # shellcheck disable=SC2034
  abi_modules=(-DSTOKER_MPICH_HEADERS="$tools/mpi-mpich/usr/include/$below/mpich"
    -DSTOKER_OPENMPI_HEADERS="$tools/mpi-openmpi/usr/lib/$below/openmpi/include")
}

# Takes a Debian package and a folder, which it empties. Leaves the source in FOLDER/source.
fetch_source() {
  local package=$1 folder=$2
  rm -rf "$folder"
  mkdir -p "$folder"/{sources,lists/partial}
  local list apt=(-qq -o Dir::Etc::SourceParts="$folder/sources" -o Dir::Etc::SourceList=/dev/null
    -o Dir::State::Lists="$folder/lists" -o Dir::Cache="$folder" -o APT::Sandbox::User="$(id -un)")
  for list in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
    [[ ! -f $list ]] ||
      sed -E 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$list" >"$folder/sources/${list##*/}"
  done
  apt-get "${apt[@]}" update
  (cd "$folder" && apt-get "${apt[@]}" source "$package" >/dev/null 2>&1 && mv "$package"-*/ source)
}

# libtorch has a protobuf of its own, whose symbols a shared one would clash with, and Debian's
# static one cannot go into a shared library. This makes FOLDER/libprotobuf.a from Debian's source.
build_static_protobuf() {
  local folder=$1
  [[ ! -e $folder/libprotobuf.a ]] || return 0
  echo "Building protobuf"
  fetch_source protobuf "$folder"
  cmake -S "$folder/source" -B "$folder/build" -G Ninja --log-level=ERROR -Wno-dev \
    -DCMAKE_CXX_FLAGS="-O1 -DNDEBUG -w" -DCMAKE_POSITION_INDEPENDENT_CODE=ON \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -Dprotobuf_BUILD_TESTS=OFF -Dprotobuf_WITH_ZLIB=OFF >/dev/null
  ninja -C "$folder/build" libprotobuf >/dev/null
  mv "$folder/build/libprotobuf.a" "$folder"
}

# Arguments go to CMake.
configure() {
  build_static_protobuf "$tools/protobuf"
  cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING "$@"
}
