"""Expansion of a Stan program's includes. The build runs this file, so it uses only the standard library."""

import re
from pathlib import Path


def expand_includes(program: Path) -> str:
    """Return the text of `program`, with each `#include` replaced by the file that it names."""

    def read_include(match: re.Match[str]) -> str:
        text = expand_includes(program.parent / match["file"])
        return "\n".join(line and match["indent"] + line for line in text.splitlines())

    pattern = r"^(?P<indent> *)#include +(?P<file>\S+) *$"
    return re.sub(pattern, read_include, program.read_text(encoding="utf-8"), flags=re.MULTILINE)
