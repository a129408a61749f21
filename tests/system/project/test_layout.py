"""Dependencies run one way. For the daemon's stages, the build itself sees to that."""

import ast
import graphlib
import json
import re
import shlex
import subprocess

import pytest

from support.processes import BUILD, ROOT, run

PACKAGE = ROOT / "client/python/stoker"
# Each may import those before it.
LAYERS = [
    *("_core", "_torch", "_errors", "_checks", "_arrays", "_batch", "_moved", "_scripts"),
    *("_code_patch", "_startup"),
    *(
        "transforms",
        "_datasets",
        "_settings",
        "_translation",
        "_recording",
        "_workers",
        "_loader",
        "_integrations",
        "__init__",
        "__main__",
    ),
]


def imports_of(path):
    """Below the package, as in "_loader.driver", wherever in the file they stand."""
    for node in ast.walk(ast.parse(path.read_text())):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            is_of_modules = node.module == "stoker"
            names = [f"stoker.{a.name}" for a in node.names] if is_of_modules else [node.module]
        for top, _, rest in (name.partition(".") for name in names):
            if top == "stoker":
                yield rest or "__init__"


def test_no_python_import_runs_upwards_or_in_a_circle():
    graph = {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): set(
            imports_of(path)
        )
        for path in PACKAGE.rglob("*.py")
    }
    assert "_loader.driver" in graph["_loader.data_loader"]
    upwards = [
        (module, other)
        for module, others in graph.items()
        for other in others
        if LAYERS.index(other.split(".")[0]) > LAYERS.index(module.split(".")[0])
    ]
    assert upwards == []
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    ("target", "allowed", "refused"),
    [
        ("stoker_program", "server/ops/canvas.h", "server/dataset/dataset.h"),
        ("stoker_service", "server/ops/canvas.h", "client/src/epochs/progress.h"),
        ("stoker_engine", "common/text.h", "server/ops/canvas.h"),
    ],
)
def test_the_build_refuses_an_include_from_above(target, allowed, refused):
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    words = shlex.split(
        next(each["command"] for each in commands if f"/{target}.dir/" in each["command"])
    )

    def finds(header):
        command = [*words[: words.index("-o")], "-M", "-x", "c++", "-"]
        source = f'#include "{header}"'
        return not subprocess.run(
            command, input=source, capture_output=True, text=True, cwd=BUILD
        ).returncode

    assert finds(allowed)
    assert (ROOT / refused).exists()
    assert not finds(refused)


def test_each_stage_keeps_to_its_namespace_and_the_client_to_none_of_those():
    stages = [path.name for path in (ROOT / "server").iterdir() if path.is_dir()]
    for stage in stages:
        for path in (ROOT / "server" / stage).rglob("*.*"):
            spaces = set(
                re.findall(r"^namespace stoker(?:::)?(?:inline )?(\w*)", path.read_text(), re.M)
            )
            assert spaces <= {stage, "proto"}, path
    symbols = run("nm", "-C", BUILD / "lib/libstoker.so").stdout
    assert "stoker::Engine::" in symbols
    assert not re.search(rf"stoker::({'|'.join(stages)})::", symbols)
