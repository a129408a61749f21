"""Lists as people and spreadsheets save them."""

import numpy as np
import pytest
import torch

import stoker
from support.files import let_files_settle, picture
from support.pixels import planes

PATHS = ["a b/Ünï 猫.JPG", "x/one, two.png", "x/3.jpg"]
ROWS = list(zip(PATHS, ["tabby cat", "dog", "tabby cat"], strict=True))


@pytest.fixture
def listed(tmp_path):
    for number, path in enumerate(PATHS):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        picture(number, 8, 6).save(tmp_path / path, "PNG")

    def make(content, **options):
        (tmp_path / "list.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return stoker.ImageList(tmp_path / "list.csv", tmp_path, **options)

    return make


def lines(form, end="\n"):
    return "".join(form.format(*row, number) + end for number, row in enumerate(ROWS))


SAVINGS = {
    "csv": lines('"{}",{}'),
    "tsv": lines("{}\t{}"),
    "spaces": lines("{}  {} "),
    "quoted with spaces": lines('"{}" {}'),
    "no last break": lines("{}\t{}").rstrip(),
    "old Mac": lines("{}\t{}", "\r"),
    "Excel": "\ufeffpath;label\r\n" + lines("{};{}", "\r\n").replace("/", "\\") + ";\r\n;\r\n",
    "hint": "sep=|\n" + lines("{}|{}"),
    "all quoted": '"file name","class"\n\n' + lines('"{}", "{}"', "\n\n"),
    "spare columns": "path,label,,\n" + lines('"{}",{},,'),
    "pandas": ",path,label\n" + lines('{2},"{0}",{1}'),
    "pandas without names": ",0,1\n" + lines('{2},"{0}",{1}'),
    "pandas, read back": "Unnamed: 0;label;path\n" + lines("{2};{1};{0}"),
    "a year as title": "path;2020\n" + lines("{};{}"),
    "titles": "Animals,\nas of 1/2/2026,\n,\npath,label\n" + lines('"{}",{}'),
    "a title alone": "Animals\n" + lines("{}\t{}"),
    "joined": lines("path;label\n{};{}"),
    "row numbers": lines("{2}\t{0}\t{1}"),
    "label first": "label;path\n" + lines("{1};{0}"),
    "header with spaces": "path label\n" + lines("{} {}"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_list_reads_like_a_clean_one(listed, tmp_path, saving):
    dataset = listed(SAVINGS[saving])
    assert dataset.classes == ["dog", "tabby cat"]
    assert dataset.samples == [
        (str(tmp_path / path), label) for path, label in zip(PATHS, [1, 0, 1], strict=True)
    ]
    images, labels = next(iter(stoker.DataLoader(dataset, 3)))
    assert labels.tolist() == [1, 0, 1]
    assert np.array_equal(images[1], planes(picture(1, 8, 6)))


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("x/3.jpg 10\nx/3.jpg -1\n", torch.tensor([10, -1])),
        ("x/3.jpg,10\nx/3.jpg,0.5\n", torch.tensor([10, 0.5])),
        ("x/3.jpg;1,5\nx/3.jpg;2\n", torch.tensor([1.5, 2])),
        ("x/3.jpg;1,5\nx/3.jpg;2,5\n", torch.tensor([1.5, 2.5])),
        ("file,x,y\nx/3.jpg,1,2e-1\nx/3.jpg,0,+3\n", torch.tensor([[1, 0.2], [0, 3]])),
        ("x/3.jpg 1 0 1\nx/3.jpg 0 0 1\n", torch.tensor([[1.0, 0, 1], [0, 0, 1]])),
    ],
)
def test_numbers_stay_numbers(listed, text, labels):
    dataset = listed(text)
    torch.testing.assert_close(next(iter(stoker.DataLoader(dataset, 2)))[1], labels, rtol=0, atol=0)
    assert (dataset.classes, dataset.targets) == ([], labels.tolist())


def test_a_list_of_paths_alone_has_no_labels(listed):
    dataset = listed("\n".join(PATHS))
    assert [len(batch) for batch in stoker.DataLoader(dataset, 3)] == [1]
    assert dataset.targets == []


def test_given_classes_keep_a_validation_lists_numbers(listed):
    assert listed("x/3.jpg,dog\n", classes=["cat", "dog"]).targets == [1]
    assert listed("x/3.jpg,7\n", classes=[9, 8, 7]).targets == [2]
    with pytest.raises(stoker.ConfigError, match="line 1: 'cow' is not among the classes"):
        len(listed("x/3.jpg,cow\n", classes=["cat", "dog"]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("path,label\n", "is empty"),
        ("x/3.jpg,1\n\nx/3.jpg\n", "line 3 has 0 label column"),
        ("x/3.jpg,1\r\n,2\r\n", "line 2: it has no path"),
        ("x/3.jpg,1\nx/3.jpg,2\nx/3.jpg,NaN\n", "line 3: 'NaN' is not a number"),
        ("x/3.jpg,cat\nTotal,one\n", "line 2: 'Total' is neither a file nor"),
        ('x/3.jpg,3\nx/3.jpg,"1,2"\n', "line 2: '1,2' may be one number or two"),
        ("x/3.jpg,1,2\nx/3.jpg,,2\n", "line 2: '' is not a number"),
        ('x/3.jpg,a\n"x/3.jpg,b\nx/3.jpg,c\n', "line 2: a quotation mark"),
        ('x/3.jpg,"a\nx/3.jpg,b"\nx/3.jpg,c\n', "line 1: a cell runs over"),
        ("x/3.jpg,a\nx/3.jpg,café\n".encode("cp1252"), "line 2: .* is not UTF-8"),
        ("x/3.jpg,a\n".encode("utf-16"), "UTF-16"),
        ("path,label\ny/3.jpg,a\n", "line 2: there is no file .*y/3.jpg.*check root"),
    ],
)
def test_a_fault_is_named_with_its_line(listed, content, message):
    with pytest.raises(stoker.ConfigError, match=r"list\.csv.*" + message):
        len(listed(content))


def test_a_missing_first_file_is_damage_and_not_a_header(listed):
    dataset = listed("gone.jpg,a\nx/3.jpg,b\n")
    with pytest.raises(stoker.SampleError, match=r"gone\.jpg"):
        dataset[0]


def test_a_changed_label_refuses_the_resume_state(listed):
    first = listed("x/3.jpg,1\n")
    let_files_settle()
    state = stoker.DataLoader(first).state_dict()
    with pytest.raises(stoker.ConfigError, match="another dataset"):
        stoker.DataLoader(listed("x/3.jpg,2\n")).load_state_dict(state)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("slip", ["Cat", "cat."])
def test_a_slip_in_a_class_name_draws_a_warning(listed, slip):
    content, classes = f"x/3.jpg,cat\nx/3.jpg,{slip}\n", sorted(["cat", slip])
    with pytest.warns(UserWarning, match="'{}' and '{}' are two classes".format(*classes)):
        assert listed(content).classes == classes
    assert listed(content, classes=classes).classes == classes
