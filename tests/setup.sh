# shellcheck shell=bash
# Installs what tests and benchmarks need, and configures the build for them. Source it.

# shellcheck source=deploy/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../deploy/setup.sh"

python=$tools/venv/bin/python
# Without bytecode, each process would compile torch anew, for ten seconds.
unset PYTHONDONTWRITEBYTECODE

install_packages "${build_packages[@]}" dataset-fashion-mnist libavif-bin libbenchmark-dev \
  libgmock-dev libgtest-dev libslurm38 openssl procps python3-dev python3-venv

install_for_slow_tests() {
  install_packages chromium fonts-dejavu-core iproute2 munge slurm-client slurm-wlm-basic-plugins \
    slurmctld slurmd
}

unpack_mpi_libraries
unpack_packages prometheus prometheus
PATH=$PATH:$tools/prometheus/usr/bin

# The tests of S3 skip without it.
if [[ ! -x $tools/seaweedfs/bin/weed ]] && command -v micromamba >/dev/null; then
  micromamba create -q -y -p "$tools/seaweedfs" -c conda-forge seaweedfs=4.18
fi

if ! cmp -s "$root/tests/requirements.txt" "$tools/venv/requirements.txt"; then
  python3 -m venv "$tools/venv"
  "$python" -m pip install -q uv
  "$python" -m uv pip install -q -r "$root/tests/requirements.txt"
  cp "$root/tests/requirements.txt" "$tools/venv/"
fi

# Scripts that run side by side must not configure again what their caller has.
if [[ ${STOKER_CONFIGURED:-} != "$build" ]]; then
  read -ra cmake_arguments <<<"${STOKER_CMAKE_ARGS:-}"
  configure -DSTOKER_TESTS=ON -DSTOKER_EXAMPLES=ON -DSTOKER_PYTHON=ON -DSTOKER_MPI=ON \
    -DPython_EXECUTABLE="$python" "${abi_modules[@]}" "${cmake_arguments[@]}"
fi
export STOKER_CONFIGURED=$build STOKER_BUILD=$build PYTHONPATH=$build/python
