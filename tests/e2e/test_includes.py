"""Holds every #include outside the tests to the table in docs/architecture.md."""

import os
import re
from pathlib import PurePosixPath

import pytest
from harness import ROOT

FOLDERS = ["backends", "core", "examples", "plugins", "tools"]
SUFFIXES = {".c", ".h", ".cpp", ".cu", ".cuh", ".comp", ".glsl"}
# Every folder that some target has on its include path.
SEARCHED = ["core", "core/include", "core/internal", "core/formats", "plugins/include", "tools"]


def read_table():
    """What each part may include: itself, the parts in its row, and what those may."""
    section = (ROOT / "docs/architecture.md").read_text().split("## What may include what\n")[1]
    table = {}
    for parts, named in re.findall(r"(?m)^\| (`.*?) \|.*\|(.*)\|$", section.split("\n## ")[0]):
        allowed = set()
        for name in re.findall(r"`(.*?)`", named):
            name = name if name in table else f"core/{name}"
            assert name in table, f"{parts} may include only parts in the rows above it, and not {name}"
            allowed |= table[name]
        table |= {part: allowed | {part} for part in re.findall(r"`(.*?)`", parts)}
    return table


TABLE = read_table()
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*")
    if path.suffix in SUFFIXES
}


def part_of(file):
    """The innermost row that has the file, and the path that it matched: `backends/*` has several."""
    for path in [PurePosixPath(file), *PurePosixPath(file).parents]:
        for part in TABLE:
            if PurePosixPath("/", path).match(f"/{part}"):
                return part, path if part.endswith("/*") else part
    return None, None


def included(file, text):
    """The files of the tree that one includes. A quoted name that is none of them is given as it is."""
    for quote, name in re.findall(r'(?m)^\s*#\s*include\s*(["<])(.*?)[">]', text):
        folders = [*(PurePosixPath(file).parents if quote == '"' else []), *SEARCHED]
        paths = [os.path.normpath(f"{folder}/{name}") for folder in folders]
        found = [path for path in paths if (ROOT / path).is_file()]
        if found or (quote == '"' and not name.endswith(".inc")):  # the build writes those
            yield found[0] if found else name


def forbidden(file, text):
    part, instance = part_of(file)
    assert part, f"{file} needs a row in the table"
    return [
        header
        for header in included(file, text)
        if part_of(header)[1] != instance and part_of(header)[0] not in TABLE[part] - {part}
    ]


def test_every_include_is_allowed():
    found = {file: forbidden(file, text) for file, text in SOURCES.items()}
    assert {file: headers for file, headers in found.items() if headers} == {}


def test_every_row_has_files():
    assert set(TABLE) == {part_of(file)[0] for file in SOURCES}


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("backends/cpu/new.c", '"../../core/base/error.h"'),
        ("backends/cpu/new.c", '"format.h"'),
        ("backends/cpu/new.c", "<sluice.h>"),
        ("backends/vulkan/new.c", '"../cpu/cpu.h"'),
        ("plugins/example/new.c", '"list.h"'),
        ("core/graph/new.c", '"placement/plan.h"'),
        ("core/weights/new.c", '"convert/convert.h"'),
        ("core/engine/new.c", '"../../backends/cpu/cpu.h"'),
        ("core/engine/new.c", '"cpu.h"'),
        ("core/include/new.h", '"sluice_ops.h"'),
        ("tools/new.c", '"sluice_internal.h"'),
        ("tools/server/new.c", '"../../core/base/buffer.h"'),
    ],
)
def test_a_wrong_include_is_found(file, header):
    assert len(forbidden(file, f"#include <stdio.h>\n#include {header}\n")) == 1
