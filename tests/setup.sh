# shellcheck shell=bash
# Installs what tests and benchmarks need, and configures the build for them. Source it.

# shellcheck source=deploy/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../deploy/setup.sh"

python=$tools/venv/bin/python
# Without bytecode, each process would compile torch anew, for ten seconds.
unset PYTHONDONTWRITEBYTECODE

install_packages "${build_packages[@]}" chromium dataset-fashion-mnist fonts-dejavu-core iproute2 \
  libbenchmark-dev libgmock-dev libgtest-dev munge procps python3-dev python3-venv slurm-client \
  slurm-wlm-basic-plugins slurmctld slurmd

# Only unpacked, since installing it would start a server on this machine.
if [[ ! -x $tools/prometheus/usr/bin/promtool ]]; then
  mkdir -p "$tools/prometheus"
  as_root apt-get update -qq
  (cd "$tools/prometheus" && apt-get download -qq prometheus && dpkg -x prometheus_*.deb . && rm ./*.deb)
fi
PATH=$PATH:$tools/prometheus/usr/bin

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
    -DPython_EXECUTABLE="$python" "${cmake_arguments[@]}"
fi
export STOKER_CONFIGURED=$build STOKER_BUILD=$build PYTHONPATH=$build/python
