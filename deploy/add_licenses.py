"""Puts the licences of all that a wheel bundles into it, for deploy/wheel.

add_licenses.py UNPACKED_WHEEL CONDA_PREFIX DEBIAN_SOURCE...

It fails if a bundled library has no licence to be found.
"""

import importlib.metadata
import json
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# These are compiled or linked in, so the wheel has no file that shows them.
COMPILED_IN = {
    *("cli11", "fmt", "spdlog", "libboost-headers", "libstdcxx"),
    *("cuda-cudart-static_linux-64", "cuda-nvtx-dev"),
}


class Component(NamedTuple):
    name: str
    version: str
    origin: str
    licenses: list[Path]


def from_conda(wheel: Path, prefix: Path) -> Iterator[Component]:
    # auditwheel puts a hash into each name.
    unclaimed = {re.sub(r"-[0-9a-f]{8}\.", ".", path.name) for path in wheel.glob("*.libs/*")}
    unclaimed |= COMPILED_IN
    for record in sorted(prefix.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        own = {package["name"], *(name.removeprefix("lib/") for name in package["files"])}
        if own & unclaimed:
            unclaimed -= own
            info = Path(package["extracted_package_dir"], "info")
            licenses = [path for path in info.glob("licenses/**/*") if path.is_file()]
            licenses += [prefix / name for name in package["files"] if "share/licenses/" in name]
            origin = f"conda-forge's {record.stem}, under {package['license']}"
            yield Component(package["name"], package["version"], origin, licenses)
    if unclaimed:
        sys.exit(f"no package in {prefix} accounts for {', '.join(sorted(unclaimed))}")


def from_debian(source: Path) -> Component:
    name, version = (source / "debian/changelog").read_text().split()[:2]
    licenses = [*source.glob("LICENSE*"), *source.glob("COPYING*")]
    return Component(name, version.strip("()"), "Debian's source package", licenses)


def nanobind() -> Component:
    package = importlib.metadata.distribution("nanobind")
    # The hash map that it brings has its licence only at the top of its header.
    names = ("LICENSE", "robin_map.h")
    licenses = [Path(file.locate()) for file in package.files or [] if file.name in names]
    return Component(package.name, package.version, "PyPI", licenses)


def main(wheel: Path, prefix: Path, *sources: Path) -> None:
    (folder,) = wheel.glob("*.dist-info/licenses")
    lines = ["This wheel bundles these. The source of each is to be had from the origin named.", ""]
    for name, version, origin, licenses in sorted(
        [*from_conda(wheel, prefix), *map(from_debian, sources), nanobind()]
    ):
        if not licenses:
            sys.exit(
                f"{name} has no licence file; if micromamba's cache was cleaned, delete {prefix}"
            )
        (folder / name).mkdir()
        for number, path in enumerate(licenses):
            is_taken = (folder / name / path.name).exists()
            shutil.copyfile(
                path, folder / name / (f"{number}-{path.name}" if is_taken else path.name)
            )
        lines.append(f"{name} {version}: {origin}")
    (folder / "BUNDLED.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
