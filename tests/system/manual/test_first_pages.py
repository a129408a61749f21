"""The README and the tutorial. tests/system/cluster/test_slurm.py runs what needs Slurm."""

import re
import signal
import sys

import psutil
import pytest

from support.manual import PAGES, PATH, blocks, run_example, write_tutorial
from support.processes import ROOT, run, started, wait_until
from support.ranks import announcements, on_gloo


@pytest.mark.filterwarnings("error:this loader runs in Python", "ignore:This DataLoader will")
def test_the_readmes_dataset_gives_the_same_samples_after_the_one_line(names):
    (dataset,), (change,) = blocks("README", "python"), blocks("README", "diff")
    run_example(dataset, names)
    for line in change.splitlines():
        run_example(line[2:], names)
        ((images, labels),) = names["loader"]
        assert (images.shape, sorted(labels.tolist())) == ((37, 3, 32, 32), names["labels"])
    assert names["loader"].explain().execution == "recorded"


def test_the_readmes_commands_outside_slurm(names, tmp_path):
    commands = re.findall(r"^(stoker .*?) +#", PAGES["README"].read_text(), re.MULTILINE)
    check, job, status = (command.replace("srun ", "") for command in commands)
    (tmp_path / "photos").symlink_to("train")
    epoch = "list(stoker.DataLoader(stoker.ImageFolder('train')))"
    (tmp_path / "train.py").write_text(f"import os, stoker\n{epoch}\nos.system({status!r})")
    assert "37 samples in 3 classes" in run("sh", "-c", check, PATH=PATH).stdout
    assert "rank 0 of 1" in run("sh", "-c", job, PATH=PATH).stdout


def test_the_chart_shows_the_figures_of_the_performance_page():
    drawn = run(sys.executable, ROOT / "tests/bench/chart.py", PAGES["performance"]).stdout
    assert drawn == (ROOT / "docs/performance.svg").read_text()


def test_the_performance_page_begins_with_a_measurement(names):
    shown = run("sh", "-c", blocks("performance", "sh")[0], PATH=PATH).stdout
    assert re.search(r"samples/s\n.* [1-9][\d,]*\n$", shown)


def epochs_in(output):
    return re.findall(r"loss ([\d.]+), (\d+) images", output)


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_tutorial_on_a_laptop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain, unchanged, long_run, status, two_processes, _ = blocks("tutorial", "sh")
    local = {"PATH": PATH, "PET_LOCAL_ADDR": "127.0.0.1"} | on_gloo()
    write_tutorial(tmp_path)
    before, after = (run("sh", "-c", command, **local) for command in (plain, unchanged))
    assert epochs_in(before.stdout) == epochs_in(after.stdout)
    assert float(epochs_in(after.stdout)[3][0]) < 0.7
    assert announcements(after.stderr)[0].startswith("Photos: recorded")

    write_tutorial(tmp_path, is_changed=True)
    with started(long_run.split(), PYTHONUNBUFFERED=1, **local) as job:
        assert epochs_in(job.stdout.readline())
        shown = run("sh", "-ec", status, **local).stdout
        assert re.search(r"bottleneck.*recorded.*http://", shown, re.DOTALL)
        family = psutil.Process(job.pid).children(recursive=True)
        # Python may swallow a KeyboardInterrupt, as in a finalizer.
        wait_until(lambda: job.send_signal(signal.SIGINT) or job.poll() is not None, pause=1)
        assert not psutil.wait_procs(family, 10)[1]

    output = run("sh", "-c", two_processes, **local).stdout
    assert [count for _, count in epochs_in(output)] == ["512"] * 8
