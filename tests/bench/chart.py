"""Draws the README's chart, from the rows of "Real training code" that have a figure for DALI.

chart.py docs/performance.md > docs/performance.svg
"""

import re
import sys
from html import escape
from pathlib import Path

SERIES = {
    "torch DataLoader": "#b4bcc6",
    "DALI on the CPU, code rewritten": "#5b6675",
    "Stoker, no cache": "#f0a070",
    "Stoker, pixels cached": "#d9531e",
}
BAR, GAP, MARGIN, TOP, HEIGHT = 34, 26, 16, 76, 150


def rows_in(document):
    section = document.split("## Real training code\n")[1].split("\n#")[0]
    pattern = r"^\| [^|]+ \| ([^|]+) \| [\d,]+" + r" \| ([\d.]+)" * 3
    return {name: [1, *map(float, ratios)] for name, *ratios in re.findall(pattern, section, re.M)}


def text(x, y, words, attributes=""):
    return f'<text x="{x}" y="{y}"{attributes}>{escape(words)}</text>'


def draw(rows):
    group = len(SERIES) * BAR + GAP
    width, base = 2 * MARGIN + len(rows) * group - GAP, TOP + HEIGHT
    size = f'width="{width}" height="{base + 32}"'
    title = "Samples per second on the same two cores, as a multiple of torch's DataLoader"
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f'<rect {size} fill="#fff"/>',
        text(MARGIN, 22, title, ' font-size="14" font-weight="bold"'),
    ]
    x = MARGIN
    for label, color in SERIES.items():
        shapes.append(f'<rect x="{x}" y="35" width="12" height="12" fill="{color}"/>')
        shapes.append(text(x + 17, 45, label))
        x += 36 + round(6.6 * len(label))
    highest, centered = max(map(max, rows.values())), ' text-anchor="middle"'
    for number, (name, ratios) in enumerate(rows.items()):
        left = MARGIN + number * group
        for at, (ratio, color) in enumerate(zip(ratios, SERIES.values(), strict=True)):
            x, height = left + at * BAR, round(HEIGHT * ratio / highest)
            place = f'x="{x}" y="{base - height}" width="{BAR - 2}" height="{height}"'
            shapes.append(f'<rect {place} fill="{color}"/>')
            shapes.append(text(x + BAR // 2 - 1, base - height - 4, f"{ratio:.1f}", centered))
        shapes.append(text(left + (group - GAP) // 2, base + 19, name, centered))
    return "\n".join([*shapes, "</svg>"])


if __name__ == "__main__":
    print(draw(rows_in(Path(sys.argv[1]).read_text())))
