"""One folder of photographs, in all the forms that the pipelines read."""

import functools
import io
import os
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

PIPELINES = {}
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def pipeline(make):
    PIPELINES[make.__name__] = make
    return make


class Corpus:
    def __init__(self, root, scratch, side=224):
        """`root` has class folders of JPEGs. Pipelines scale all their sizes to `side`."""
        self.root, self.scratch, self.side = Path(root), Path(scratch), side
        self.paths = [str(path) for path in sorted(self.root.glob("*/*.[jJ][pP]*"))]
        classes = sorted({Path(path).parent.name for path in self.paths})
        self.labels = [classes.index(Path(path).parent.name) for path in self.paths]

    def scaled(self, side):
        return round(side * self.side / 224)

    @functools.cached_property
    def masks(self):
        """A palette PNG for each photograph."""
        folder = self.scratch / "masks"
        paths = [folder / f"{number}.png" for number in range(len(self.paths))]
        if not folder.exists():
            folder.mkdir()
            made = {}
            for photo, path in zip(self.paths, paths, strict=True):
                if (first := made.setdefault(os.stat(photo).st_ino, path)) != path:
                    os.link(first, path)
                    continue
                with Image.open(photo) as image:
                    coarse = image.convert("L").resize((12, 9)).resize(image.size, Image.BICUBIC)
                mask = Image.fromarray(np.asarray(coarse) // 16)
                mask.putpalette(bytes(range(256)) * 3)
                mask.save(path)
        return list(map(str, paths))

    @functools.cached_property
    def shards(self):
        paths = [self.scratch / f"shard{number}.tar" for number in range(4)]
        for first, path in enumerate(paths):
            if path.exists():
                continue
            with tarfile.open(path, "w") as shard:
                for number in range(first, len(self.paths), len(paths)):
                    members = {
                        "jpg": Path(self.paths[number]).read_bytes(),
                        "cls": str(self.labels[number]).encode(),
                    }
                    for suffix, content in members.items():
                        member = tarfile.TarInfo(f"{number:06}.{suffix}")
                        member.size = len(content)
                        shard.addfile(member, io.BytesIO(content))
        return list(map(str, paths))

    def arrow(self):
        """A Hugging Face dataset that holds the files' bytes."""
        import datasets

        folder = self.scratch / "arrow"
        if not folder.exists():
            images = [{"bytes": Path(path).read_bytes(), "path": None} for path in self.paths]
            features = datasets.Features(image=datasets.Image(), label=datasets.Value("int64"))
            table = datasets.Dataset.from_dict({"image": images, "label": self.labels}, features)
            table.save_to_disk(folder)
        return datasets.load_from_disk(folder)


class Photos:
    """The dataset class that most projects write."""

    def __init__(self, corpus, transform):
        self.paths, self.labels, self.transform = corpus.paths, corpus.labels, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), self.labels[index]
