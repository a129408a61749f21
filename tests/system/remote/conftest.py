import numpy as np
import pytest

from support.files import let_files_settle, make_folder, make_idx, paths_in, picture
from support.shards import write_tar
from support.web_server import web_server

ODD_NAMES = ["a b.jpg", "100%.jpg", "a+b&c=d.jpg", "what?#1.jpg", "größe 猫.jpg", "%41;'(*).jpg"]


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A dataset of each kind."""
    root = tmp_path_factory.mktemp("files")
    photos = paths_in(make_folder(root / "photos", 60, (120, 90), quality=95))
    (root / "shards").mkdir()
    for shard in range(4):
        members = {}
        for sample in range(15 * shard, 15 * shard + 15):
            members[f"{sample}.jpg"] = photos[sample].read_bytes()
            members |= {f"{sample}.cls": str(sample), f"{sample}.txt": f"caption {sample}"}
        write_tar(root / f"shards/part-{shard:02}.tar", members)
    for number, name in enumerate(ODD_NAMES):
        (root / f"odd/class {number % 2}").mkdir(parents=True, exist_ok=True)
        picture(number).save(root / f"odd/class {number % 2}" / name)
    listed = [*paths_in(root / "odd"), *photos[:20]]
    lines = [f'".//{path.relative_to(root)}",{number}\n' for number, path in enumerate(listed)]
    (root / "list.csv").write_text("image,label\n" + "".join(lines))
    for sample in range(12):
        for folder, mode in (("images", "RGB"), ("masks", "L")):
            (root / folder).mkdir(exist_ok=True)
            picture(sample).convert(mode).save(root / f"{folder}/{sample}.png")
    random = np.random.default_rng(0)
    for part in range(2):
        random.integers(0, 50_000, 100_003, np.uint16).tofile(root / f"tokens-{part}.bin")
    np.save(root / "rows.npy", random.random((300, 99)).astype(">f4"))
    np.save(root / "labels.npy", np.arange(300))
    np.save(root / "large.npy", random.integers(0, 256, (9, 160, 160, 3), np.uint8))
    make_idx(root / "idx", 50, suffix=".gz")
    let_files_settle()
    return root


@pytest.fixture
def server(files):
    with web_server(files) as running:
        yield running
