"""The Hatch build hook, which compiles the Stan programs and adds them and the resources to the wheel."""

import platform
import re
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUNDLED_DIRECTORIES = ("resources", "stan", "docs")


class StanHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        sys.path.insert(0, str(root / "packaging"))
        import build_stan

        try:
            build_stan.build_programs()
        except (build_stan.BuildError, OSError) as error:
            self.app.display_warning(f"Stan is off in this build. {error}")
            build_stan.FAILURE_REASON_PATH.write_text(str(error), encoding="utf-8")
        if version == "editable":
            return
        build_data["artifacts"].append("/recs_desktop/_stan/")
        build_data["force_include"] |= {
            str(root / name): f"recs_desktop/{name}" for name in BUNDLED_DIRECTORIES
        }
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + _get_platform_tag(build_stan.MIN_MACOS_VERSION)


def _get_platform_tag(min_macos_version: str) -> str:
    """Return the wheel's platform tag. The executables work with any Python, but on one architecture."""
    if sys.platform == "darwin":
        return f"macosx_{min_macos_version.replace('.', '_')}_{platform.machine()}"
    return re.sub("[-.]", "_", sysconfig.get_platform())
