"""The program in the library's manual builds against the public header alone, and works."""

import os
import re

from harness import BUILD, ROOT, TRAINED, call


def test_the_manuals_example_continues_a_text(tmp_path):
    source = tmp_path / "example.c"
    source.write_text(re.search(r"```c\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.S)[1])
    sanitized = "SLUICE_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
    flags = ["-Wall", "-Werror", *["-fsanitize=address,undefined"] * sanitized]
    links = [f"-L{BUILD}", "-lsluice", f"-Wl,-rpath,{BUILD}"]
    program = tmp_path / "example"
    call(os.environ.get("CC", "cc"), *flags, "-I", ROOT / "core/include", source, *links, "-o", program)
    assert "Paris" in call(program, f"hf:{TRAINED}", "The capital of France is").stdout
