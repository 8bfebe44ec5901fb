"""The build hook, on a minimal copy of the project with a stub CmdStan that compiles nothing."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.processes import TIMEOUT_SECONDS

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("make"), reason="needs Linux and make"
)

MAKEFILE = """\
CMDSTAN_VERSION := 2.39.0
%: %.stan
\t! grep syntax_error $< >&2
\techo $(notdir $<) >> compiled.log
\tsleep 0.2; cp /bin/true $@
"""


class Checkout:
    def __init__(self, directory):
        self.root = directory / "checkout"
        self.cmdstan = directory / "cmdstan"
        shutil.copytree(ROOT / "packaging", self.root / "packaging")
        for name in (
            "pyproject.toml",
            ".gitignore",
            "recs_desktop/__init__.py",
            "recs_desktop/core/version.py",
            "recs_desktop/inference/stan/source.py",
        ):
            self.write(name, (ROOT / name).read_text(encoding="utf-8"))
        for name in (
            "README.md",
            "docs/page.md",
            "resources/table.toml",
            "stan/alone.stan",
            "stan/part.stanfunctions",
        ):
            self.write(name, "text\n")
        self.write("stan/sharing.stan", "  #include part.stanfunctions\n")
        self.write("../cmdstan/makefile", MAKEFILE)
        self.write("../cmdstan/compiled.log", "")
        self.write("../offline/rattler.py", "raise OSError('the network is down')")
        settings = {
            "CMDSTAN": "cmdstan",
            "RECS_BUILD_CACHE": "cache",
            "HOME": "home",
            "PYTHONPATH": "offline",
        }
        self.environment = os.environ | {name: str(directory / path) for name, path in settings.items()}

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text, encoding="utf-8")

    def start(self, *arguments):
        command = [sys.executable, *arguments]
        return subprocess.Popen(
            command, cwd=self.root, env=self.environment, stderr=subprocess.PIPE, text=True
        )

    def run(self, *arguments):
        process = self.start(*arguments)
        stderr = process.communicate(timeout=TIMEOUT_SECONDS)[1]
        return process.returncode, stderr

    def list_compiled_programs(self):
        return sorted((self.cmdstan / "compiled.log").read_text().split())

    def build_wheel(self):
        status, stderr = self.run("-m", "hatchling", "build", "-t", "wheel")
        assert status == 0, stderr
        return zipfile.ZipFile(next(self.root.glob("dist/*.whl")))


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_only_what_changed_is_compiled_even_from_two_shells(checkout):
    for process in [checkout.start("packaging/build_stan.py") for _ in range(2)]:
        assert not process.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert checkout.list_compiled_programs() == ["alone.stan", "sharing.stan"]

    checkout.write("stan/part.stanfunctions", "changed\n")
    (checkout.root / "stan/alone.stan").unlink()
    checkout.run("packaging/build_stan.py")
    assert checkout.list_compiled_programs() == ["alone.stan", "sharing.stan", "sharing.stan"]
    assert (checkout.root / "recs_desktop/_stan/sharing.stan").read_text() == "  changed\n"
    assert not list(checkout.root.glob("recs_desktop/_stan/alone*"))


def test_a_syntax_error_fails_the_command_with_the_compiler_output(checkout):
    checkout.write("stan/alone.stan", "a syntax_error\n")
    status, stderr = checkout.run("packaging/build_stan.py")
    assert status == 1
    assert "a syntax_error" in stderr


def test_the_wheel_holds_the_executables_and_the_bundled_directories(checkout):
    with checkout.build_wheel() as wheel:
        assert "py3-none-linux" in wheel.filename
        assert (wheel.getinfo("recs_desktop/_stan/alone").external_attr >> 16) & 0o100
        names = {name.removeprefix("recs_desktop/") for name in wheel.namelist()}
    assert names >= {"docs/page.md", "resources/table.toml", "stan/part.stanfunctions", "_stan/LICENCES.txt"}
    assert "_stan/why-off.txt" not in names


def test_with_no_toolchain_the_wheel_is_built_and_records_the_reason(checkout):
    shutil.rmtree(checkout.cmdstan)
    with checkout.build_wheel() as wheel:
        assert "the network is down" in wheel.read("recs_desktop/_stan/why-off.txt").decode()


def test_the_real_programs_find_their_libraries_beside_them(stan):
    directory = stan.programs.COMPILED_DIRECTORY
    for program in directory.glob("*.stan"):
        linked = subprocess.run(
            ["ldd", program.with_suffix("")], timeout=TIMEOUT_SECONDS, capture_output=True, text=True
        ).stdout
        assert Path(re.search(r"libtbb\S* => (.+) \(", linked)[1]).parent.samefile(directory)
