# shellcheck shell=bash
# What deploy/demo and the scripts under tests/ share. Source it; it needs Debian 12 or its kin.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${STOKER_BUILD:-$root/build}

# shellcheck disable=SC2034
build_packages=(
  ccache cmake g++ ninja-build pkg-config protobuf-compiler
  libarchive-dev libboost1.81-dev libcli11-dev libexif-dev libfmt-dev libhwloc-dev libhwy-dev
  libjpeg-dev libopenmpi-dev libpng-dev libprotobuf-dev librandom123-dev libspdlog-dev libtiff-dev
  libwebp-dev libxxhash-dev openmpi-bin zlib1g-dev
)

# Lets checkouts in different folders share compiled objects.
export CCACHE_BASEDIR=$root
export CCACHE_DIR=${CCACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/ccache}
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

# Arguments go to CMake.
configure() {
  cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING "$@"
}
