"""What help() and an editor show of the public names."""

import doctest
import enum
import inspect
import pydoc
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import stoker
from support.files import write_idx
from support.shards import write_tar

MODULES = [stoker, stoker.transforms]


def members_of(kind):
    """Its public methods and properties, apart from those that other libraries' classes give it."""
    for base in kind.__mro__:
        for name in vars(base) if base.__module__.partition(".")[0] == "stoker" else ():
            member = inspect.getattr_static(kind, name)
            if not name.startswith("_") and hasattr(type(member), "__get__"):
                yield name, member


PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__}
MEMBERS = {
    member: f"{name}.{member_name}"
    for name, value in PUBLIC.items()
    if inspect.isclass(value) and not issubclass(value, enum.Enum)
    for member_name, member in members_of(value)
}
DOCUMENTED = PUBLIC | {name: member for member, name in MEMBERS.items()}


def parameters_of(value):
    if inspect.isclass(value) and issubclass(value, Exception | enum.Enum):
        return []
    names = inspect.signature(value).parameters if callable(value) else ()
    return [name for name in names if name != "self"]


def arguments_in(docstring):
    section = re.search(r"^Args:\n((?: .*\n?)+)", inspect.cleandoc(docstring), re.MULTILINE)
    return re.findall(r"^    \**(\w+): \S", section[1], re.MULTILINE) if section else []


@pytest.mark.parametrize("name", DOCUMENTED)
def test_each_name_has_a_docstring_of_its_own_that_lists_its_parameters(name):
    value = DOCUMENTED[name]
    # A dataclass without a docstring gets its signature as one, which ends in no full stop.
    assert (value.__doc__ or "").partition("\n")[0].endswith(".")
    # Batch.to() passes its arguments on to Tensor.to().
    assert arguments_in(value.__doc__) == ([] if name == "Batch.to" else parameters_of(value))


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_help_on_a_module_shows_all_its_names(module):
    text = pydoc.plain(pydoc.render_doc(module))
    shown = re.findall(r"^    (?:class )?(\w+)\(", text, re.MULTILINE)
    assert set(module.__all__) - set(shown) <= {"transforms"}


def make_the_files(names):
    rows = [
        f"{Path(path).relative_to('train')},{label}\n" for path, label in names["dataset"].samples
    ]
    Path("train.csv").write_text("path,breed\n" + "".join(rows))
    write_idx(Path("train-images-idx3-ubyte"), np.zeros((8, 4, 4)))
    write_idx(Path("train-labels-idx1-ubyte"), np.arange(8))
    np.save("features.npy", np.zeros((8, 4), np.float32))
    np.save("labels.npy", np.arange(8))
    for folder in ("images", "masks", "shards", "web", "code"):
        Path(folder).mkdir()
    for folder in ("images", "masks"):
        Image.new("L", (40, 40)).save(f"{folder}/0.png")
    for folder in ("web", "code"):
        Path(folder, "0.bin").write_bytes(bytes(2000))
    write_tar("shards/0.tar", {"a.png": 0, "a.cls": "1", "a.txt": "a caption"})


@pytest.mark.filterwarnings("error", "ignore:This DataLoader will create")
@pytest.mark.parametrize(
    "name", [name for name, value in DOCUMENTED.items() if ">>>" in (value.__doc__ or "")]
)
def test_the_examples_run(names, name):
    make_the_files(names)
    del names["T"]  # An example has to import it.
    example = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, names, name, None, 0)
    try:
        assert doctest.DocTestRunner(verbose=False).run(example).failed == 0
    finally:
        stoker.uninstall()
