"""The limit on an installer's size."""

from pathlib import Path

from toolchain import BuildError

MAX_INSTALLER_BYTES = 130_000_000


def check_sizes(files: list[Path]) -> None:
    for file in files:
        size = file.stat().st_size
        print(f"{file}: {size / 1e6:.1f} MB")
        # The zip is exempt: it uses the weaker compression that Windows can unpack without other tools.
        if size > MAX_INSTALLER_BYTES and file.suffix != ".zip":
            raise BuildError(f"{file.name} is over the limit of {MAX_INSTALLER_BYTES / 1e6:.0f} MB")
