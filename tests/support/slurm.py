"""Jobs on the cluster of tests/system/cluster/slurm_cluster."""

import os
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from support.processes import BIN, ROOT, lacking, run, started, wait_until

SCRIPTS = ROOT / "deploy/slurm"


def fitted(script):
    """Without its request for GPUs, and with memory that the test cluster has."""
    return re.sub(r"#SBATCH --gpus.*\n", "", script).replace("-per-cpu=4G", "-per-cpu=100M")


class Cluster:
    def __init__(self, scratch, pid):
        self.scratch = scratch
        self._enter = ["nsenter", f"--target={pid}", "--net", "--mount", "--uts", "--pid"]

    def run(self, *command, **options):
        """On the head node."""
        path = f"{BIN}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        options = {"PATH": path, "SLURM_CONF": self.scratch / "slurm.conf"} | options
        return run(*self._enter, *command, **options)

    def submit(self, *arguments, **variables):
        output = f"--output={self.scratch}/%j.out"
        number = self.run("sbatch", "--parsable", output, *arguments, **variables).stdout.strip()
        return Job(self, number)

    def shipped(self, name):
        """One of deploy/slurm's scripts."""
        script = self.scratch / name
        script.write_text(fitted((SCRIPTS / name).read_text()))
        return script

    def script(self, text):
        script = self.scratch / "job.sbatch"
        script.write_text(f"#!/usr/bin/env bash\n{text}\n")
        return script

    @contextmanager
    def mounted(self, node, source, target):
        """Has one node see another folder at that path."""
        on_node = ["srun", "--overlap", f"--nodelist={node}"]
        self.run(*on_node, "mount", "--bind", source, target)
        try:
            yield
        finally:
            self.run(*on_node, "umount", "--lazy", target)


class Job:
    def __init__(self, cluster, number):
        self.cluster = cluster
        self.number = number

    def output(self):
        log = self.cluster.scratch / f"{self.number}.out"
        return log.read_text(errors="replace") if log.exists() else ""

    def exit_codes(self):
        """Waits for the job, or for all the tasks of an array."""
        queued = ["squeue", "--noheader", f"--jobs={self.number}"]
        wait_until(lambda: not self.cluster.run(*queued).stdout, 100, pause=0.3)
        facts = self.cluster.run("scontrol", "show", "job", self.number).stdout
        codes = re.findall(r"\bExitCode=(\d+):(\d+)", facts)
        return [int(code) or int(signal) for code, signal in codes]

    def finish(self):
        assert set(self.exit_codes()) == {0}, self.output()
        return self.output()


@contextmanager
def cluster_in(scratch):
    if run("unshare", "--net", "--mount", "true", check=False).returncode != 0:
        lacking("a test cluster needs root, and the right to make namespaces")
    command = [
        ROOT / "tests/system/cluster/slurm_cluster",
        scratch,
        "sh",
        "-c",
        "echo up && read line",
    ]
    with started(command) as process:
        assert process.stdout.readline() == "up\n"
        yield Cluster(scratch, psutil.Process(process.pid).children()[0].pid)
