"""The `stoker` commands that need no job. `run` and `stop` are in test_run.py."""

import json
import os
import pty
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from support.commands import cli, counts, report
from support.files import make_folder, make_idx, paths_in, picture, truncate
from support.processes import BIN, BUILD, ROOT, run

COMMANDS = ["run", "status", "top", "stop", "check", "preview", "bench", "doctor"]


@pytest.fixture
def pipeline(folder, tmp_path):
    steps = [T.Resize(40, "bicubic"), T.CenterCrop((30, 36)), T.ToTensor(), T.Normalize(0.4, 0.2)]
    data = stoker.ImageFolder(folder, T.Compose(steps), mode="L")
    loader = stoker.DataLoader(data, 6, True, prefetch_factor=3, dtype="float16")
    loader.save_pipeline(tmp_path / "pipeline.txt")
    return tmp_path / "pipeline.txt"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_bad_usage(command):
    assert command in cli("--help").stdout
    assert "Usage:" in cli(command, "--help").stdout
    assert cli(command, "--no-such-flag", code=2).stderr


def test_status_and_top(service, tmp_path):
    root = make_folder(tmp_path / "red\x1b[31m\u009b", 6)
    loader = stoker.DataLoader(stoker.ImageFolder(root), service=service.name)
    list(loader)
    named = ["--service", service.name]
    assert "red?[31m?\n" in cli("status", *named).stdout
    top = ["top", *named, "--count=2", "--interval=0.1"]
    assert cli(*top).stdout.count("samples/s  MB/s") == 2
    assert "\x1b" not in cli(*top).stdout
    assert cli(*top).stdout.count(f"{os.getpid()}  pytest  native") == 2
    frames = map(json.loads, cli(*top, "--json").stdout.splitlines())
    assert [frame["daemons"][0]["streams"][0]["dataset"] for frame in frames] == [str(root)] * 2


def test_check_lists_damage_classes_sizes_and_formats(tmp_path):
    paths = paths_in(make_folder(tmp_path, 300, lambda sample: (32 + sample % 2, 24)))
    picture(0, 90, 70).save(paths[0], "png")
    truncate(paths[150])
    paths[299].write_bytes(b"")
    (tmp_path / "empty").mkdir()
    found = report("check", tmp_path, code=1)
    assert [fault["path"] for fault in found["damaged"]] == [str(paths[150]), str(paths[299])]
    assert counts(found["classes"]) == {"class0": 100, "class1": 100, "class2": 100, "empty": 0}
    assert counts(found["formats"]) == {"JPEG": 298, "PNG": 1, "unknown": 1}
    assert counts(found["sizes"]) == {"33x24": 149, "32x24": 148, "90x70": 1}
    assert found["widths"] == {"least": 32, "median": 33, "most": 90}
    assert found["bytes"] == sum(path.stat().st_size for path in paths)
    assert f"{paths[299]}: the file is empty" in cli("check", tmp_path, code=1).stdout


def test_check_tries_the_transforms(folder, tmp_path):
    loader = stoker.DataLoader(stoker.ImageFolder(folder, T.RandomCrop(55)))
    loader.save_pipeline(tmp_path / "crop")
    found = report("check", "--pipeline", tmp_path / "crop", code=1)
    assert ([fault["sample"] for fault in found["unfit"]], found["damaged"]) == (
        [0, 1, 33, 34, 35, 36],
        [],
    )
    assert counts(report("check", folder, "--preset", "eval")["output_sizes"]) == {"224x224": 37}


def test_check_reads_idx_files(tmp_path):
    images, labels, _ = make_idx(tmp_path, 20)
    found = report("check", images, "--labels", labels)
    assert (counts(found["classes"])["7"], counts(found["sizes"])) == (2, {"4x4": 20})
    assert "--labels" in cli("check", images, code=2).stderr
    assert "No such file" in cli("check", tmp_path / "absent", code=2).stderr


def test_a_progress_bar_shows_only_on_a_terminal(folder):
    assert cli("check", folder).stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run(
        [BIN / "stoker", "check", folder], stderr=theirs, stdout=subprocess.DEVNULL, check=True
    )
    assert b"37 of 37" in os.read(ours, 10000)
    os.close(ours), os.close(theirs)


def test_preview_shows_the_pipelines_pixels(folder, pipeline, tmp_path):
    found = report("preview", "--pipeline", pipeline, "--count", 7, "-o", tmp_path / "sheet.png")
    sheet = np.array(Image.open(tmp_path / "sheet.png"))
    data = stoker.ImageFolder(
        folder, T.Compose([T.Resize(40, "bicubic"), T.CenterCrop((30, 36))]), mode="L"
    )
    assert len({cell["sample"] for cell in found["cells"]}) == 7
    for number, cell in enumerate(found["cells"]):
        assert cell["left"] == 4 + 40 * (number % found["columns"])
        shown = sheet[cell["top"] :, cell["left"] :][:30, :36]
        assert (shown == np.asarray(data[cell["sample"]][0][0])[..., None]).all()
        assert (cell["path"], cell["label"]) == data.samples[cell["sample"]]


def test_preview_in_colour_and_with_another_seed(tmp_path):
    path = paths_in(make_folder(tmp_path / "one", 1))[0]

    def sheet(*flags):
        cli("preview", tmp_path / "one", "--count=1", "-o", tmp_path / "s.png", *flags)
        return np.array(Image.open(tmp_path / "s.png"))[4:-17, 4:-4]

    assert (sheet("--preset=none") == np.array(Image.open(path))).all()
    assert (sheet("--seed=1") == sheet("--seed=1")).all()
    assert (sheet("--seed=1") != sheet("--seed=2")).any()
    assert "cannot write" in cli("preview", path.parents[1], "-o", "/absent/s.png", code=2).stderr


def test_bench_takes_its_settings_from_the_pipeline(pipeline):
    (trial,) = report("bench", "--pipeline", pipeline, "--seconds=0.05", "--cache=auto")["trials"]
    assert (trial["batch_size"], trial["prefetch_factor"], trial["ranks"]) == (6, 3, 1)
    assert trial["ring_bytes"] == 5 * 6 * (30 * 36 * 2 + 8)
    assert trial["samples_per_second"] > 0


def test_a_sweep_names_the_cheapest_settings_that_reach_the_target(pipeline):
    sweep = ["bench", "--pipeline", pipeline, "--sweep", "--seconds=0.01", "--threads=1,2"]
    found = report(*sweep, "--target=1")
    names = ("threads", "ranks", "batch_size", "prefetch_factor")
    settings = {tuple(trial[name] for name in names) for trial in found["trials"]}
    assert len(settings) == 2 * 2 * 2 * 3
    assert [found["cheapest"][name] for name in names] == [1, 1, 6, 1]
    assert (
        "None reaches" in cli(*sweep, "--ranks=1", "--prefetch=2", "--target=1e11", code=1).stdout
    )


def test_the_first_version_of_the_pipeline_file_still_reads(folder):
    found = report("check", folder, "--pipeline", ROOT / "tests/formats/pipeline-1.txt")
    assert counts(found["output_sizes"]) == {"224x224": 37}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"), None),
        (lambda text: text.decode().encode("utf-16"), "save it as UTF-8"),
        (lambda text: text.replace(b"version: 1", b"version: 2\nnovelty: 1"), "has version 2"),
        (lambda text: text.replace(b"grayscale", b"greyscale"), "line 8: "),
        (lambda text: text[: text.index(b"transforms")], "cut short"),
        (lambda text: text.replace(b"shorter_side: 40", b"shorter_side: -4"), "Resize"),
        (lambda _: b"", "empty"),
    ],
)
def test_edited_pipeline_files(pipeline, edit, message):
    clean = report("check", "--pipeline", pipeline)
    pipeline.write_bytes(edit(pipeline.read_bytes()))
    if message:
        assert message in cli("check", "--pipeline", pipeline, code=2).stderr
    else:
        assert report("check", "--pipeline", pipeline) == clean


def doctor(*launcher, **variables):
    """Without srun, which would look for this site's Slurm. test_slurm.py has it with one."""
    variables["PATH"] = "/absent"
    result = run(*launcher, BIN / "stoker", "doctor", "--json", check=False, **variables)
    checks = json.loads(result.stdout)["checks"]
    assert all(bool(check["remedy"]) == (check["level"] != "ok") for check in checks)
    assert result.returncode == any(check["level"] == "problem" for check in checks)
    return {check["name"]: (check["level"], check["finding"]) for check in checks}


def test_doctor_describes_the_machine():
    found = doctor(LD_LIBRARY_PATH=BUILD / "double")
    assert found["GPU"][1] == "1: Double 1, capability 8.6, 24 GB, driver 580.1"
    assert found["MPI"][1].startswith("Open MPI")
    assert {"CPUs", "vectors", "memory", "CUDA", "cache folder"} <= set(found)


@pytest.mark.parametrize(
    ("name", "variables"),
    [
        ("stokerd", {"STOKER_DAEMON": "/absent"}),
        ("MPI", {"STOKER_MPI_MODULE": "/absent"}),
        ("memory", {"SLURM_MEM_PER_NODE": 500}),
        ("cache folder", {"XDG_CACHE_HOME": "/dev/null"}),
        ("Slurm", {"SLURM_JOB_ID": 1}),
    ],
)
def test_doctor_finds_problems(name, variables):
    assert doctor(**variables)[name][0] == "problem"


def test_doctor_names_the_memory_that_slurm_grants():
    assert "Slurm grants 0.5;" in doctor(SLURM_MEM_PER_NODE=500)["memory"][1]


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two CPUs")
def test_doctor_finds_a_narrow_affinity():
    level, finding = doctor(shutil.which("taskset"), "-c", min(os.sched_getaffinity(0)))["CPUs"]
    assert (level, finding.startswith("1 of")) == ("problem", True)


def test_doctor_does_not_call_a_missing_srun_ok(tmp_path):
    report = json.loads(run(BIN / "stoker", "doctor", "--json", check=False, PATH=tmp_path).stdout)
    (slurm,) = [check for check in report["checks"] if check["name"] == "Slurm"]
    assert (slurm["level"], "not on PATH" in slurm["finding"]) == ("note", True)
