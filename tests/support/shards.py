"""Tar shards that tests make for themselves."""

import io
import tarfile

from support.files import picture


def encoded(seed, format_name="PNG"):
    file = io.BytesIO()
    picture(seed, 16, 12).save(file, format_name)
    return file.getvalue()


def write_tar(path, members, format=tarfile.PAX_FORMAT):
    """A member's content is bytes, text, or the seed of a picture."""
    with tarfile.open(path, "w", format=format) as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            data = encoded(content) if isinstance(content, int) else content
            data = data.encode() if isinstance(data, str) else data
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return path


def make_shards(root, shards, samples_each):
    """Sample i has picture i and the label i. Keys repeat from shard to shard."""
    for shard in range(shards):
        members = {}
        for key in range(samples_each):
            sample = shard * samples_each + key
            members |= {f"{key}.png": sample, f"{key}.cls": f"{sample}\n"}
        write_tar(root / f"part-{shard:04}.tar", members)
    return root
