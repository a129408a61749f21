"""The pages on the daemon, the command line and monitoring, and the one on troubleshooting."""

import json
import re
from pathlib import Path

import pytest
from PIL import Image

from support.commands import report
from support.files import make_folder, paths_in, picture, truncate
from support.manual import PAGES, PATH, blocks, run_example
from support.processes import ROOT, python, run, started

# Without torch, which would take seconds in each trainer.
TRAIN = """
    import subprocess
    loader = stoker.DataLoader(stoker.ImageFolder("train"), 4, True, distributed=True)
    indices = [int(index) for batch in loader for index in batch.indices]
    status = subprocess.check_output(["stoker", "status", "--json"])
    (daemon,) = json.loads(status)["daemons"]
    with open(f"{os.getpid()}.seen", "w") as file:
        json.dump({"indices": indices, "daemon": daemon["pid"], "service": daemon["service"]}, file)
    # Runs that are started together must overlap.
    while len([n for n in os.listdir() if n.endswith(".seen")]) < int(os.environ["TRAINERS"]):
        time.sleep(0.02)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, with 24 images in `train`, and `train.py`."""
    monkeypatch.chdir(tmp_path)
    make_folder(tmp_path / "train", 24)
    (tmp_path / "train.py").write_text(python(TRAIN)[-1])
    return tmp_path


def shell(script, **options):
    return run("bash", "-ec", script, PATH=PATH, **options)


def train(script, trainers, code=0):
    """What each trainer saw. The daemon must be gone afterwards."""
    # torchrun's usual port may be another test's.
    free_port = {"PET_STANDALONE": 1, "PET_LOCAL_ADDR": "127.0.0.1"}
    result = shell(script, check=False, TRAINERS=trainers, **free_port)
    assert result.returncode == code, result.stderr
    seen = [json.loads(path.read_text()) for path in Path().glob("*.seen")]
    assert len(seen) == trainers
    (daemon,) = {each["daemon"] for each in seen}
    assert not Path(f"/proc/{daemon}").exists()
    return seen


def test_four_trainers_share_a_daemon_and_divide_the_dataset(project):
    seen = train(blocks("service", "sh")[0], trainers=4)
    assert sorted(index for each in seen for index in each["indices"]) == list(range(24))


def test_two_runs_share_a_daemon(project):
    # Outside a launcher, each run is the only rank.
    for each in train(blocks("service", "sh")[1], trainers=2):
        assert (each["service"], sorted(each["indices"])) == ("sweep", list(range(24)))


def test_the_batch_script_trains_and_returns_the_exit_code(project):
    """With `srun ...` left out. tests/system/cluster/test_slurm.py runs the line under Slurm."""
    script = blocks("slurm", "sh")[0]
    line = script.splitlines()[-1].replace("python train.py", '"$@"')
    assert line in (ROOT / "deploy/slurm/one_node.sbatch").read_text().splitlines()
    with (project / "train.py").open("a") as file:
        file.write("sys.exit(7)\n")
    (seen,) = train(re.sub(r"srun( -\S+)+ ", "", script), trainers=1, code=7)
    assert sorted(seen["indices"]) == list(range(24))


def test_status_gives_a_verdict_and_the_columns_that_the_page_explains(project, service):
    trainer = """
        for step, batch in enumerate(stoker.DataLoader(stoker.ImageFolder("train"))):
            time.sleep(0.05)
            if step == 20:
                print()
                input()
    """
    with started(python(trainer), STOKER_SERVICE=service.name) as process:
        process.stdout.readline()
        shown = shell(blocks("monitoring", "sh")[0]).stdout
    verdict, remedy, _, header, row, *_ = shown.split(f"{service.name}: ")[1].splitlines()
    assert "is the bottleneck" in verdict
    assert remedy.strip()
    assert {str(process.pid), "native"} <= set(row.split())
    section = PAGES["monitoring"].read_text().split("## The figures")[1].split("###")[0]
    explained = re.findall("`(.*?)`", "".join(re.findall(r"^\|.*?\|", section, re.MULTILINE)))
    assert sorted(" ".join(explained).split()) == sorted(header.split())


def test_a_dataset_is_checked_previewed_and_measured(project):
    script = blocks("cli", "sh")[0]
    shown = shell(script).stdout
    assert "24 samples in 3 classes" in shown
    assert "sheet.png has 32 samples" in shown
    assert Image.open("sheet.png").width > 224
    assert re.search(r"samples/s\n.* [1-9][\d,]*\n$", shown)

    truncate(damaged := paths_in(project / "train")[5])
    result = shell(script, check=False)
    assert (result.returncode, str(damaged) in result.stdout) == (1, True)


def test_flags_describe_a_table_and_masks(project):
    (script,) = [each for each in blocks("cli", "sh") if "train.csv" in each]
    (project / "train.csv").write_text("id_code,diagnosis\n007,2\n")
    for folder in ("train_images", "images", "masks"):
        (project / folder).mkdir()
    picture(0).save("train_images/007.png")
    picture(1).save("images/a.jpg")
    Image.new("L", (64, 48), 255).save("masks/a_segmentation.png")
    shown = shell(script).stdout
    assert "train_images/007.png" in shown
    assert "sheet.png has 32 samples" in shown


def test_a_saved_pipeline_brings_its_transforms(names):
    (code,) = blocks("cli", "python")
    run_example(code, names)
    found = report("check", "train", "--pipeline", "train.pipeline")
    assert found["output_sizes"] == [{"name": "32x32", "samples": 37}]


def test_the_first_steps_of_troubleshooting(project):
    # Without -e, since the doctor may well find fault with this machine.
    shown = run("bash", "-c", blocks("troubleshooting", "sh")[0], PATH=PATH).stdout
    for subject in ("stokerd", "CPUs", "memory", "CUDA", "MPI", "Slurm"):
        assert re.search(rf"^(ok|note|problem) +{subject} ", shown, re.MULTILINE)
    assert "damaged:  0" in shown


def test_an_explanation_begins_with_the_execution(names, capsys):
    (code,) = blocks("troubleshooting", "python")
    run_example(code, names)
    assert capsys.readouterr().out.startswith("native")


def quoted_messages():
    """Lines of text blocks, where indented ones go on, and code that is a phrase."""
    for block in blocks("troubleshooting", "text"):
        yield from block.replace("\n  ", " ").splitlines()
    prose = re.sub(r"```.*?```", "", PAGES["troubleshooting"].read_text(), flags=re.DOTALL)
    for code in re.findall("`([^`]*)`", prose):
        is_command = code.startswith(("stoker ", "python ", "--")) or "=" in code
        if " " in code and not is_command:
            yield code


def test_the_quoted_messages_are_in_the_source():
    """The fixed parts of a message must all be in one file."""
    sources = [
        # Adjacent string literals are joined.
        re.sub(r'"\s*\n\s*f?"', "", path.read_text()).replace('\\"', '"')
        for folder in ("client", "server", "common")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".cc", ".h", ".py")
    ] + [(ROOT / "deploy/dependencies.cmake").read_text()]
    messages = list(quoted_messages())
    assert len(messages) > 60
    stale = []
    for message in messages:
        parts = [part.strip() for part in re.split(r"<[\w ]+>|\.\.\.", message)]
        if not any(all(part in source for part in parts) for source in sources):
            stale.append(message)
    assert not stale
