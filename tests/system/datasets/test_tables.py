"""ImageList with named columns, from every kind of table."""

import collections
import csv
import gc
import io
import json
import math
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from PIL import Image

import stoker
from stoker import transforms as T
from support.files import picture
from support.pixels import planes
from support.processes import daemons

pytestmark = pytest.mark.filterwarnings("error")

IDS = ["007", "00a1", "1e3"]
CAPTIONS = ['a "dog", running; fast', "zwei Kätzchen\nauf 床", ""]
COLUMNS = {
    "id": IDS,
    "file name": [f"photos/{name}.png" for name in IDS],
    "animal": ["tabby cat", "dog", "tabby cat"],
    "grade": [2, 0, 10],
    "score": [0.5, None, -1.0],
    "is sick": [True, False, True],
    "tags": ["scab|rust", "", "rust"],
    "caption": CAPTIONS,
    "mask": [f"masks/{name}.png" for name in IDS],
}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]


@pytest.fixture
def root(tmp_path):
    for name in ("photos", "masks"):
        (tmp_path / name).mkdir()
    for number, name in enumerate(IDS):
        picture(number, 8, 6).save(tmp_path / f"photos/{name}.png")
        Image.new("L", (8, 6), number + 1).save(tmp_path / f"masks/{name}.png")
    return tmp_path


def saved(root, content, name="table.csv"):
    (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root / name


def as_csv(**dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([COLUMNS, *(row.values() for row in ROWS)])
    return file.getvalue()


def as_excel_in_german():
    text = as_csv(delimiter=";").replace("0.5", "0,5").replace("-1.0", "-1").replace("/", "\\")
    text = text.replace("True", "TRUE").replace("False", "FALSE").replace("\r\n", ";;\r\n")
    return "\ufeffAnimals 2026;;\r\n;;\r\n" + text + ";;;\r\n"


def json_lines(end="\n", **options):
    return "".join(json.dumps(row, **options) + end for row in ROWS)


def parquet(root, frame):
    frame.to_parquet(root / "table.parquet")
    return root / "table.parquet"


TABLES = {
    "csv": lambda root: saved(root, as_csv(lineterminator="\n")),
    "tsv from Windows": lambda root: saved(root, as_csv(delimiter="\t")),
    "all quoted": lambda root: saved(root, as_csv(quoting=csv.QUOTE_ALL).rstrip()),
    "bars": lambda root: saved(root, as_csv(delimiter="|")),
    "German Excel": lambda root: saved(root, as_excel_in_german()),
    "Notepad": lambda root: saved(root, as_csv().replace("\nauf", "\r\nauf").encode("utf-8-sig")),
    "pandas' csv": lambda root: saved(root, pd.DataFrame(COLUMNS).to_csv()),
    "JSON Lines": lambda root: saved(root, json_lines(), "metadata.jsonl"),
    "JSON Lines from Windows": lambda root: saved(
        root, "\ufeff" + json_lines("\r\n\r\n", ensure_ascii=False, sort_keys=True), "t.txt"
    ),
    "JSON with NaN": lambda root: saved(
        root, json.dumps(pd.DataFrame(COLUMNS).to_dict("records"), indent=1), "t.json"
    ),
    "Parquet": lambda root: parquet(root, pd.DataFrame(COLUMNS, index=[5, 3, 9])),
    "pandas": lambda root: pd.DataFrame(COLUMNS),
    "pandas' other types": lambda root: (
        pd.DataFrame(COLUMNS).convert_dtypes().astype({"animal": "category"}).set_index("id")
    ),
    "Polars": lambda root: pl.DataFrame(COLUMNS),
    "Arrow": lambda root: pa.concat_tables([pa.table(COLUMNS)[:1], pa.table(COLUMNS)[1:]]),
    "dicts": lambda root: [{k: v for k, v in row.items() if v is not None} for row in ROWS],
    "a dict": lambda root: COLUMNS | {"grade": np.array(COLUMNS["grade"])},
}


def one_batch(dataset):
    (batch,) = stoker.DataLoader(dataset, len(dataset), execution="native")
    return batch


def assert_same(found, expected):
    torch.testing.assert_close(found, torch.tensor(expected), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("form", TABLES)
def test_every_form_of_table_gives_the_same(root, form):
    table = TABLES[form](root)

    def read(**columns):
        return stoker.ImageList(table, root, **{"image": "photos/{id}.png"} | columns)

    everything = read(label="animal", text="caption", mask="mask")
    images, labels, captions, masks = one_batch(everything)
    assert np.array_equal(images, [planes(picture(number, 8, 6)) for number in range(3)])
    assert (everything.classes, labels.tolist()) == (["dog", "tabby cat"], [1, 0, 1])
    assert captions == tuple(CAPTIONS)
    assert_same(masks[:, 0, 0], [1, 2, 3])
    assert everything[1][1:3] == (0, CAPTIONS[1])

    assert_same(one_batch(read(image="file name", label="grade"))[1], [2, 0, 10])
    assert_same(one_batch(read(label="is sick"))[1], [1, 0, 1])
    assert_same(one_batch(read(label="score"))[1], [0.5, math.nan, -1])
    assert_same(
        one_batch(read(label=["is sick", "score", "grade"]))[1],
        [[1, 0.5, 2], [0, math.nan, 0], [1, -1, 10]],
    )
    tagged = read(label="tags", label_separator="|")
    assert (tagged.classes, tagged.targets) == (["rust", "scab"], [[1, 1], [0, 0], [1, 0]])
    assert_same(one_batch(tagged)[1], [[1.0, 1], [0, 0], [1, 0]])
    assert len(one_batch(read(label=[]))) == 1
    assert one_batch(read(text="caption"))[1] == tuple(CAPTIONS)
    assert_same(one_batch(read(mask="masks/{id}.png"))[1][:, 0, 0], [1, 2, 3])


Row = collections.namedtuple("Row", "path label")
PAIRS = [("photos/007.png", 3), ("photos/1e3.png", 1)]


@pytest.mark.parametrize(
    "table",
    [
        PAIRS,
        [Row(*pair) for pair in PAIRS],
        [[Path(path), np.int32(label)] for path, label in PAIRS],
        [(path, torch.tensor(label)) for path, label in PAIRS],
        np.array(PAIRS),
        pd.DataFrame(PAIRS).to_records(index=False),
        pd.DataFrame(PAIRS),
        pl.DataFrame(PAIRS, orient="row").lazy(),
    ],
)
@pytest.mark.parametrize("columns", [{}, {"image": 0, "label": 1}, {"image": "{0}"}, {"label": 1}])
def test_rows_are_guessed_or_numbered_and_lie_below_the_working_folder(
    root, monkeypatch, table, columns
):
    monkeypatch.chdir(root)
    assert stoker.ImageList(table, **columns).samples == [(f"{root}/{a}", b) for a, b in PAIRS]


def test_a_list_of_paths_and_the_old_name_of_the_argument(root):
    paths = sorted(root.glob("photos/*"))
    assert stoker.ImageList(iter(paths)).samples == [(str(path), None) for path in paths]
    assert stoker.ImageList(csv=saved(root, "photos/007.png,4")).targets == [4]


@pytest.mark.parametrize(
    ("text", "columns", "expected"),
    [
        ("7,a\n", {"image": "photos/{0:03d}.png"}, [0]),
        ("name,kind\n007,b\n00a1,a\n", {"image": "photos/{0}.png"}, [1, 0]),
        ("007 5\n00a1 6\n", {"image": "photos/{0}.png", "label": 1}, [5, 6]),
        ("1 photos/007.png\n2 photos/1e3.png\n", {"image": 1, "label": 0}, [1, 2]),
        ("path kind\nphotos/007.png tabby cat\nphotos/007.png dog\n", {"label": "kind"}, [1, 0]),
        ("photos/007.png tabby cat\nphotos/007.png dog\n", {"label": 1}, [1, 0]),
        (
            "007 Boeing 707\n007 A300\n007 Boeing 727\n",
            {"image": "photos/{0}.png", "label": 1},
            [1, 0, 2],
        ),
        ("image label\nphotos/007.png A 7\nphotos/007.png B 7\n", {"label": "label"}, [0, 1]),
        (
            "image label\nphotos/007.png 1 7\nphotos/007.png 2 7\n",
            {"label": "label", "label_separator": " "},
            [[1, 0, 1], [0, 1, 1]],
        ),
        (
            "photos/007.png 1,2 0\nphotos/007.png 2 1\n",
            {"label": 1, "label_separator": ","},
            [[1, 1], [0, 1]],
        ),
        ("photos/007.png hello 5\n", {"text": 1, "label": 2}, [5]),
        ("id class path\n1 4 photos/007.png\n", {"label": "class"}, [4]),
        (
            "007,a;b\n007,a;c\n",
            {"image": "photos/{0}.png", "label_separator": ";"},
            [[1, 1, 0], [1, 0, 1]],
        ),
        ("id,2020,2021\n007,5,6\n", {"image": "photos/{0}.png", "label": 1}, [5]),
        ('"file" "y"\n"1" "photos/007.png" 8\n', {"image": "file", "label": "y"}, [8]),
        ('"file"\t"y"\n"1"\t"photos/007.png"\t8\n', {"label": "y"}, [8]),
        ('f| y| t\nphotos/007.png| 3| " Hi " he says\n', {"label": "y", "text": "t"}, [3]),
        ("f,2020\nphotos/007.png,3\n", {"label": 2020}, [3]),
        ("from,f,y\nx/1.gif,photos/007.png,3\n", {}, [3]),
        ("f,m\nphotos/007.png,[0.5 2]\n", {"label": "m"}, [[0.5, 2]]),
        (
            "f,m\nphotos/007.png,\"['a, b', 'NA']\"\nphotos/007.png,[]\n",
            {"label": "m", "classes": ["NA", "a, b"]},
            [[1, 1], [0, 0]],
        ),
        ('{"f": "photos/007.png", "l": true}', {"label": "l", "classes": [True, False]}, [0]),
        ("photos/007.png 5 1 9\n", {"label": [3, 1]}, [[9, 5]]),
        ("2\nBald Young\nphotos/007.png -1  1\nphotos/1e3.png 1 -1\n", {"label": "Young"}, [1, -1]),
        ("photos/007.png 10 2\nphotos/007.png 2\n", {"label_separator": " "}, [[1, 1], [1, 0]]),
        ('photos/007.png,"b, a"\nphotos/007.png,b\n', {"label_separator": ","}, [[1, 1], [0, 1]]),
        ("#,#1\n3,photos/007.png\n", {"image": "#1", "label": "#"}, [3]),
        ("f,l\nphotos/007.png,1\n\ufefff,l\nphotos/007.png,2\n", {"label": "l"}, [1, 2]),
        ('{"f": "photos/007.png", "l": [0.5, 2]}', {"label": "l"}, [[0.5, 2]]),
        ('{"f": "photos/007.png", "l": 9007199254740993}', {}, [9007199254740993]),
        (
            '{"f": "photos/007.png", "l": []}\n{"l": ["b", "a"], "f": "photos/007.png"}',
            {"label": "l", "classes": ["a", "c", "b"]},
            [[0, 0, 0], [1, 0, 1]],
        ),
    ],
)
def test_layouts_of_public_lists(root, text, columns, expected):
    assert stoker.ImageList(saved(root, text), **columns).targets == expected


def test_lists_in_a_frames_cells(root):
    frame = {"f": ["photos/007.png"] * 2, "names": [["b", "a"], []], "box": [[1, 2], [3, 4.5]]}
    for table in (pd.DataFrame(frame), pa.table(frame), parquet(root, pd.DataFrame(frame))):
        assert stoker.ImageList(table, root, label="names").targets == [[1, 1], [0, 0]]
        assert stoker.ImageList(table, root, label="box").targets == [[1, 2], [3, 4.5]]


def test_pairs_of_paths_between_spaces_with_leading_slashes(root):
    dataset = stoker.ImageList(saved(root, "/photos/1e3.png /masks/1e3.png\n"), mask=1)
    assert dataset[0][1].unique().tolist() == [3]


def test_quotes_in_captions_between_tabs_stay_and_join_no_rows(root):
    captions = ['"Hello" she said', '"never closed', 'a 5" nail"', "plain"]
    text = "".join(f"photos/007.png\t{caption}\n" for caption in captions)
    assert list(one_batch(stoker.ImageList(saved(root, text), text=1))[1]) == captions


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("f,kind\nA,a\n", {"label": "Kind"}, "no column 'Kind' for label=.*are 'f', 'kind'"),
        ("A,a\n", {"label": "kind"}, r"no header, and the columns 0 \('photos/007.png'\), 1"),
        ("A,a\n", {"text": 2}, "no column 2 for text=, counting from 0"),
        ("f,l,l\nA,1,2\n", {"label": "l"}, "2 columns named 'l'"),
        ("id\n007\n", {"image": "{id.png"}, "is no pattern"),
        (
            "id,l\n007,1\n,2\n",
            {"image": "photos/{id}.png"},
            "line 3: it has no path in column 'id'",
        ),
        ("f,x,y\nA,1,2\n\nA,1,z\n", {"label": ["x", "y"]}, r"line 4: 'z' is not a .*column 'y'"),
        ("f,l\nA,1\nA,\nA,2 kg\n", {"label": "l"}, "line 4: '2 kg' is not a number"),
        ("f,l\nA,NA\nA,NA\nA,1.5\nA,?\n", {"label": "l"}, r"line 5: '\?' is not a number"),
        ("id,l\n007,cat\nTotal,2\n", {"image": "photos/{id}.png"}, "line 3: .* remove the row"),
        (
            '{"f": "A", "l": "cat"}\n{"f": "A", "l": NaN}',
            {"label": "l"},
            "line 2: the label is empty",
        ),
        (
            '{"f": "A", "l": [3]}\n{"f": "A", "l": []}',
            {"label": "l"},
            "one is empty.*label_separator",
        ),
        ('{"images": [{"file_name": "A"}]}', {}, "'images' holds a list.*a row for each image"),
        ("/A /masks/007.png\n", {}, "pass image=0 and mask=1"),
        ("1 A\n", {}, "pass image=1"),
        ("id,l\n7,1\n", {"image": "photos/{id}.png"}, "007.png'; .* zeros.* '{id:03d}' in the"),
        ("f,l\nA,cat\nA,\n", {"label": "l"}, r"line 3: the label is empty \(column 'l'\)"),
        ('f,t,l\nA,"a\nb",1\nA,c,inf\nA,d,2\n', {"label": "l"}, "line 4: 'inf' is not a number"),
        ("f,t,l\nA,a dog, a cat,1\n", {"text": "t"}, "line 2: it has 4 cells, and the first row 3"),
        ("f,x,y\nA,1,2\nA,1", {"label": ["x", "y"]}, "line 3: .* cut short"),
        ('f,t\nA,"a\nA,b"\n', {"text": "t"}, "line 2: a cell runs over several lines"),
        ("f,t\nA,caf\udce9\n", {"text": "t"}, r"line 2: .* not UTF-8 \(column 't'\)"),
        ("f,m\nA,007.gif\n", {"mask": "m"}, "line 2: there is no file .*007.gif"),
        ("f,a,b\nA,x,y\n", {"label_separator": " "}, "needs label=.*'f', 'a', 'b'"),
        ("f,l\nA,x y\n", {"label_separator": " ", "classes": ["x"]}, "'y' is not among the cl"),
        ("f\nA\n", {"mask_values": {0: 0}}, "mask_values needs masks"),
        ('{"f": "A"}\n{"f": "A", }\n', {}, "line 2: it is not JSON"),
        ('{"f": "A"}\n{"f": "A"\n{"f": "A"}', {}, "line 2: it is not JSON"),
        ('[\n{"f": "A"},\n{"f": \'A\'}]', {}, "line 3: it is not JSON"),
        ('[{"f": "A"},', {}, "cut short"),
        ('{"f": "A", "t": ["a", "b"]}', {"text": "t"}, "line 1: column 't' has a list"),
        ('{"f": "A", "l": {"a": 1}}', {"label": "l"}, "line 1: column 'l' has a dict"),
        ('{"f": "A", "l": [1, 2]}\n{"f": "A", "l": [1]}', {"label": "l"}, "label_separator"),
        ('{"f": "A", "l": ' + "[" * 5000, {}, "nested too deeply"),
        ("A," + "x" * (9 << 20), {}, "over the limit of 8 MiB"),
        ("PAR1\0", {}, "Parquet"),
    ],
    ids=lambda value: str(value)[:30].encode(errors="replace").decode(),
)
def test_a_fault_names_file_line_and_column(root, text, columns, message):
    content = re.sub(r"\bA\b", "photos/007.png", text)
    with pytest.raises(stoker.ConfigError, match=r"table\.csv.*" + message) as raised:
        len(stoker.ImageList(saved(root, content.encode(errors="surrogateescape")), **columns))
    assert len(str(raised.value)) < 500


@pytest.mark.parametrize("pair", [("cafe\u0301", "caf\u00e9"), ("dog", "\uff44og")])
def test_two_encodings_of_a_name_draw_a_warning_in_the_users_code(root, pair):
    def classes(*names):
        return stoker.ImageList([("photos/007.png", name) for name in names], root).classes

    with pytest.warns(UserWarning, match="are two classes") as caught:
        assert classes(*pair) == list(pair)
    assert caught[0].filename == __file__
    assert len(classes("caf\u00e8", "caf\u00e9", "cafe")) == 3


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("A cat train\nA dog test\n", {"label": 1}, "all words from column 1 on"),
        ("f,l\nA,cat\nA,NA\n", {"label": "l"}, "'NA' is a class, but may stand for a missing"),
        ('A," cat"\nA,cat\n', {}, "two classes"),
        ("mask,image\nmasks/007.png,A\n", {}, "the image is taken from column 'mask'"),
        ("f,l\nA,scab rust\nA,healthy\nA,scab\n", {}, "label_separator=' '"),
        ("A,a photo of a dog\n" * 4, {}, "text=1"),
        ("A,一只狗在草地上快乐地奔跑\n", {}, "text=1"),
        ("f,width,height\nA,3,4\n", {}, "may be no label"),
        ('A,"[1, 0]"\n', {}, "if it is a list, pass label=1"),
    ],
)
def test_what_is_doubtful_draws_a_warning(root, text, columns, message):
    with pytest.warns(UserWarning, match=message):
        len(stoker.ImageList(saved(root, re.sub(r"\bA\b", "photos/007.png", text)), **columns))


def test_a_column_of_masks_is_not_taken_for_the_images(root):
    dataset = stoker.ImageList(saved(root, "mask,f,l\nmasks/007.png,photos/007.png,1"), label="l")
    assert dataset.samples == [(f"{root}/photos/007.png", 1)]


def test_a_fault_in_a_frame_names_its_row(root):
    frame = pd.DataFrame({"f": ["photos/007.png"] * 3, "l": [1, 2, "x"], "b": [b"\0"] * 3})
    with pytest.raises(stoker.ConfigError, match=r"DataFrame, row 2: 'x' is not .*column 'l'"):
        len(stoker.ImageList(frame, root, label="l"))
    with pytest.raises(stoker.ConfigError, match=r"no column 'g' for image=.*'f', 'l', 'b'"):
        len(stoker.ImageList(frame, root, image="g", label=[]))
    with pytest.raises(stoker.ConfigError, match="is empty"):
        len(stoker.ImageList(frame[:0], root))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"table": None}, "needs one table"),
        ({"table": 5}, "table is 5"),
        ({"table": {"f": ["a"], "l": []}}, "all of one length"),
        ({"table": [{"f": "a"}, "b"]}, "so must all be"),
        ({"table": pd.DataFrame({1: ["a"], 2: [0], 3: [0]}), "label": 2}, "titled 2 is number 1"),
        ({"label": -1}, "label is -1"),
        ({"image": 1.5}, "image is 1.5"),
        ({"label_separator": ""}, "label_separator is ''"),
        ({"mask_values": [0, 1]}, "must be a dict"),
        ({"mask_values": {(1, 2): 1}}, "no .red, green, blue."),
        ({"mask_values": {(1, 2, 3): 1, 0: 0}}, "both levels and colours"),
    ],
)
def test_bad_arguments_are_named(root, arguments, message):
    with pytest.raises(stoker.ConfigError, match=message):
        stoker.ImageList(**{"table": PAIRS, "root": root} | arguments)


def test_parquet_that_cannot_be_read(root, monkeypatch):
    file = parquet(root, pd.DataFrame(COLUMNS))
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(stoker.ConfigError, match=r"cannot read .*table\.parquet as Parquet"):
        stoker.ImageList(file)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(stoker.ConfigError, match="pip install pyarrow"):
        stoker.ImageList(file)


@pytest.mark.parametrize("form", ["csv", "jsonl", "frame"])
def test_a_long_table_is_whole_across_the_readers_windows(root, form):
    rows = 300_000
    frame = pd.DataFrame({"f": "photos/007.png", "l": range(rows), "t": '"é,\n' * 20})
    table = {
        "csv": lambda: saved(root, frame.to_csv()),
        "jsonl": lambda: saved(root, frame.to_json(orient="records", lines=True)),
        "frame": lambda: frame,
    }[form]()
    dataset = stoker.ImageList(table, root, label="l", text="t")
    assert dataset.targets == list(range(rows))
    assert {dataset._handle.sample(row)[2] for row in range(rows)} == {frame.t[0]}


@pytest.mark.parametrize("execution", ["native", "recorded"])
def test_no_python_object_is_kept_for_a_row(photos, execution):
    frame = pd.DataFrame({"f": [str(path) for path in photos.glob("*/*")] * 10_000, "l": 1000})

    def first_batch(table):
        transform = T.CenterCrop(8) if execution == "native" else lambda image: image.resize((8, 8))
        dataset = stoker.ImageList(table, transform=transform, label="l")
        loader = stoker.DataLoader(dataset, 4, True, execution=execution)
        next(iter(loader))
        gc.collect()
        return loader, sys.getallocatedblocks()

    before, after = first_batch(frame[:50]), first_batch(frame)
    assert after[1] - before[1] < len(frame) // 20


@pytest.mark.filterwarnings("ignore:this loader runs in Python", "ignore:This DataLoader")
@pytest.mark.parametrize("execution", ["python", "recorded"])
@pytest.mark.parametrize("label", ["score", ["score", "grade"], "animal"])
def test_a_python_transform_gets_the_same_labels_and_captions(photos, execution, label):
    frame = pd.DataFrame(COLUMNS | {"file name": sorted(photos.glob("*/*"))[:3]})

    def listed(transform):
        return stoker.ImageList(frame, None, transform, label=label, text="caption")

    native = one_batch(listed(T.Resize((9, 9), "bicubic")))
    dataset = listed(lambda image: image.resize((9, 9)))
    (batch,) = stoker.DataLoader(dataset, 3, num_workers=1, execution=execution)
    torch.testing.assert_close(batch[:2], native[:2], rtol=0, atol=0, equal_nan=True)
    assert tuple(batch[2]) == native[2]


def test_a_python_transform_gets_the_mask_beside_label_and_caption(root):
    dataset = stoker.ImageList(
        ROWS,
        root,
        lambda image, mask: (image, mask + 1),
        label="grade",
        text="caption",
        mask="mask",
    )
    _, label, caption, mask = dataset[0]
    assert (label, caption, mask.unique().tolist()) == (2, CAPTIONS[0], [2])


def test_a_frame_is_copied_and_pickles_with_its_dataset(root):
    frame = pd.DataFrame(COLUMNS)
    dataset = stoker.ImageList(frame, root, label="score")
    frame.loc[0, "score"] = 9
    assert dataset.targets[0] == 0.5
    assert_same(one_batch(pickle.loads(pickle.dumps(dataset)))[1], [0.5, math.nan, -1])
    subset = torch.utils.data.Subset(dataset, [2, 0])
    assert_same(one_batch(subset)[1], [-1, 0.5])


@pytest.mark.parametrize("form", ["csv", "pandas"])
def test_a_restarted_daemon_has_the_same_table(root, form):
    columns = {"label": "tags", "label_separator": "|", "text": "caption", "mask": "mask"}
    dataset = stoker.ImageList(TABLES[form](root), root, **columns, mask_values={1: 7, 2: 8, 3: 9})
    with daemons() as first:
        loader = stoker.DataLoader(dataset, 3, service=first.name)
        (before,) = loader
    (root / "table.csv").unlink(missing_ok=True)
    with daemons(name=first.name):
        (after,) = loader
    torch.testing.assert_close([after[1], after[3]], [before[1], before[3]])
    assert (after[2], after[3][:, 0, 0].tolist()) == (tuple(CAPTIONS), [7, 8, 9])


def test_a_resume_state_fits_the_same_rows_in_any_form_and_no_others(root):
    def loader(table):
        return stoker.DataLoader(stoker.ImageList(table, root, image="file name", text="caption"))

    state = loader(TABLES["csv"](root)).state_dict()
    loader(TABLES["Parquet"](root)).load_state_dict(state)
    with pytest.raises(stoker.ConfigError, match="another dataset"):
        loader(COLUMNS | {"caption": CAPTIONS[::-1]}).load_state_dict(state)
