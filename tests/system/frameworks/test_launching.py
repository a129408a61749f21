"""python -m stoker, and install() in the processes that a script starts."""

import os
import sys
import textwrap

import pytest

from support.processes import BIN, run
from support.ranks import announcements

SHOW = """
    import json, sys
    loaded = sorted({"numpy", "torch", "stoker"} & set(sys.modules))
    print(json.dumps([__name__, sys.argv, sys.path, sys.flags.optimize, loaded]))
    sys.exit(7)
"""


def script(path, text):
    path.write_text(textwrap.dedent(text))
    return path


@pytest.mark.parametrize("words", [["show.py", "-m", "a b", "--help"], ["-m", "show", "-h"]])
@pytest.mark.parametrize("launcher", [["-O", "-m", "stoker"], ["-Omstoker"], ["-Om", "stoker"]])
def test_a_script_runs_as_python_would_run_it(tmp_path, monkeypatch, launcher, words):
    monkeypatch.chdir(tmp_path)
    script(tmp_path / "show.py", SHOW)
    expected, found = (
        run(sys.executable, *each, *words, check=False) for each in (["-O"], launcher)
    )
    assert (found.returncode, found.stdout, found.stderr) == (7, expected.stdout, "")


def test_the_sites_own_sitecustomize_still_runs(tmp_path):
    script(tmp_path / "sitecustomize.py", "VALUE = 5")
    show = script(tmp_path / "show.py", "import sitecustomize; print(sitecustomize.VALUE)")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    assert run(sys.executable, "-m", "stoker", show, PYTHONPATH=path).stdout == "5\n"


def test_without_a_script_it_says_how():
    result = run(sys.executable, "-m", "stoker", check=False)
    assert (result.returncode, result.stderr.split()[0]) == (2, "usage:")


SPAWNING = """
    import sys
    import torch
    from torchvision import datasets, transforms

    def train(rank, root):
        steps = transforms.Compose([transforms.CenterCrop(8), transforms.ToTensor()])
        loader = torch.utils.data.DataLoader(datasets.ImageFolder(root, steps), 8)
        print(loader.native, next(iter(loader))[0].dtype)

    if __name__ == "__main__":
        import stoker
        stoker.install(dtype=torch.float16)
        torch.multiprocessing.spawn(train, (sys.argv[1],))
"""


def test_a_spawned_process_has_the_defaults_too(folder, tmp_path):
    result = run(sys.executable, script(tmp_path / "train.py", SPAWNING), folder)
    assert result.stdout == "True torch.float16\n"


OWN_DATASET = """
    import os, sys
    import torch
    from torchvision import datasets, transforms

    class Own(datasets.ImageFolder):
        def __getitem__(self, index):
            return super().__getitem__(index)

    if __name__ == "__main__":
        steps = transforms.Compose([transforms.CenterCrop(8), transforms.ToTensor()])
        loader = torch.utils.data.DataLoader(
            Own(sys.argv[1], steps), 8, num_workers=1, multiprocessing_context="spawn"
        )
        for _ in loader:
            pass
        os.system(sys.argv[2])
"""


def test_under_stoker_run_with_spawned_workers_the_status_names_the_script(folder, tmp_path):
    train = script(tmp_path / "my train.py", OWN_DATASET)
    command = sys.executable, "-m", "stoker", train, folder, f"sleep 0.3; {BIN}/stoker status"
    result = run(BIN / "stoker", "run", "--", *command)
    assert announcements(result.stderr) == ["Own: recorded"]
    assert "my train.py  recorded" in result.stdout
