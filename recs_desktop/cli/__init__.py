"""The command line. Each command imports its libraries lazily, so that it starts quickly."""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from recs_desktop.cli.streams import print_stderr, use_utf8
from recs_desktop.core.error_log import report_error
from recs_desktop.core.errors import UserError
from recs_desktop.core.system import WORKER_COMMAND, list_catchable_signals, require_display
from recs_desktop.core.version import __version__
from recs_desktop.core.windows import normalize_user_path

EXIT_SUCCESS = 0
EXIT_INTERNAL_ERROR = 1
EXIT_BAD_INPUT = 2
EXIT_NOT_CONVERGED = 3
EXIT_INTERRUPTED = 130
COMMANDS = ("propose", "run", "export", "apply", "totals", "self-test")


def _parse_names(text: str) -> tuple[str, ...]:
    if not (names := tuple(name.strip() for name in text.split(",") if name.strip())):
        raise argparse.ArgumentTypeError("it needs a name")
    return names


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="recs-desktop",
        description="Calibrate end-use estimates to billed totals. With no command, or with a data or "
        "project file alone, the window opens.",
        epilog="Exit status: 0 done, 2 bad input, 3 results written but a fit did not converge.",
    )
    parser.add_argument("--version", action="version", version=f"RECS Desktop {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    propose = commands.add_parser("propose", help="work out the setup of your files, as a specification")
    run = commands.add_parser("run", help="calibrate a data file, or the example, and write the results")
    export = commands.add_parser("export", help="write a saved project's results without refitting")
    apply = commands.add_parser(
        "apply", help="apply a saved calibration to other homes, with or without bills"
    )
    totals = commands.add_parser("totals", help="weighted totals of any columns, as CSV")
    self_test = commands.add_parser("self-test", help="fit the example with each engine and draw every tab")
    help_text = "instead, take these files or this directory through the window's setup and fit"
    self_test.add_argument("files", nargs="*", type=normalize_user_path, metavar="DATA", help=help_text)
    help_text = "save each screen of the setup there, in both themes"
    self_test.add_argument("--screenshots", type=normalize_user_path, metavar="DIR", help=help_text)

    help_text = "the file of homes, or all the files in any order, or their directory"
    propose.add_argument("data", nargs="+", type=normalize_user_path, metavar="DATA", help=help_text)
    for role in ("bills", "weather", "sales"):
        help_text = f"use this file as the {role}"
        propose.add_argument(f"--{role}", type=normalize_user_path, metavar="FILE", help=help_text)
    run.add_argument(
        "data", nargs="?", type=normalize_user_path, metavar="DATA", help="the simulated example if left out"
    )
    run.add_argument(
        "--sales", metavar="FILE", help="monthly sales; none leaves out EIA's, which RECS files use"
    )
    run.add_argument(
        "--models",
        type=_parse_names,
        help="such as I,II (default: I,II,IV, and V with bills); VI also calibrates the engineering model",
    )
    run.add_argument("--engine", choices=("builtin", "stan"), help="for the models that both can fit")
    run.add_argument("--reconcile", choices=("default", "ratio", "residual", "minvar", "none"))
    run.add_argument("--unit-system", choices=("us", "metric"), help="default: inferred from the data")
    for name in ("seed", "chains", "draws"):
        run.add_argument(f"--{name}", type=int, metavar="N")
    run.add_argument(
        "--save", type=normalize_user_path, metavar="FILE.recs", help="also add the run to this project"
    )
    for command in (export, apply):
        command.add_argument("project", type=normalize_user_path, metavar="FILE.recs")
    apply.add_argument("data", type=normalize_user_path, metavar="DATA")
    for command in (run, apply):
        command.add_argument(
            "--bills",
            type=normalize_user_path,
            metavar="PATH",
            help="dated bills or smart-meter reads: a file, or a directory with one for each home",
        )
        command.add_argument(
            "--weather", type=normalize_user_path, metavar="FILE", help="temperatures, for bills and sales"
        )
        command.add_argument(
            "--year", type=int, metavar="N", help="default: the year with the most billed days"
        )
        command.add_argument("--dates", choices=("day-first", "month-first"), help="how to read 03/04/2020")
    totals.add_argument("data", type=normalize_user_path, metavar="DATA")
    totals.add_argument("columns", nargs="+", metavar="COLUMN")
    totals.add_argument("--per", default="", metavar="COLUMN", help="divide by this column's total")

    for command in (run, apply, totals):
        command.add_argument(
            "--spec", type=normalize_user_path, metavar="FILE.toml", help="columns, priors and settings"
        )
    for command in (run, export, apply, totals):
        help_text = "break down by a column, or by a pair as A,B; may be repeated"
        command.add_argument(
            "--by", type=_parse_names, action="append", default=[], metavar="COLUMN", help=help_text
        )
        help_text = "also write values based on fewer than three households, which can disclose their data"
        command.add_argument("--disclose-small-groups", action="store_true", help=help_text)
    for command in (run, export, apply):
        help_text = "evaluate the [[scenarios]] of this file, which needs no refit"
        command.add_argument("--scenarios", type=normalize_user_path, metavar="FILE.toml", help=help_text)
        command.add_argument("--out", type=normalize_user_path, required=True, metavar="DIR")
        for flag, help_text in {
            "--all": "write every table and figure, in place of the main ones",
            "--no-figures": "write the tables only",
            "--checks": "add the workflow's checks and the model comparison",
            "--report": "add the report, as HTML and PDF",
            "--appendices": "add the report, with its appendices on the data, method and diagnostics",
            "--publication": "add the publication tables, with flagged cells withheld",
        }.items():
            command.add_argument(flag, action="store_true", help=help_text)
        command.add_argument("--unit", help="of the tables that combine fuels, such as TJ, GWh or ktoe")
        for name in ("title", "author"):
            command.add_argument(f"--{name}", metavar="TEXT", help=f"the report's {name}")
        help_text = "add a result by name, such as homes, which holds household values"
        command.add_argument("--include", action="append", default=[], metavar="RESULT", help=help_text)
    apply.set_defaults(posterior=False, next_priors=False, next_assumptions=False)
    for command in (run, export):
        command.add_argument(
            "--posterior", action="store_true", help="add the draws, as ArviZ NetCDF and CSV"
        )
        help_text = "add next-priors.toml, a specification with the result as its priors"
        command.add_argument("--next-priors", action="store_true", help=help_text)
        help_text = "add next-assumptions.toml, a specification with the assumptions that Model VI learned"
        command.add_argument("--next-assumptions", action="store_true", help=help_text)
    return parser


def _is_file_argument(argument: str) -> bool:
    return (
        argument not in COMMANDS
        and not argument.startswith("-")
        and (Path(argument).is_file() or "." in argument)
    )


def _dispatch_command(argv: Sequence[str]) -> int:
    if list(argv) == [WORKER_COMMAND]:
        from recs_desktop.inference.workers import run_worker

        run_worker()
        return EXIT_SUCCESS
    if len(argv) <= 1 and all(map(_is_file_argument, argv)):
        require_display()
        from recs_desktop.ui.app import launch_application

        return launch_application(normalize_user_path(argv[0]) if argv else None)
    arguments = _build_parser().parse_args(argv)
    from recs_desktop.cli import commands

    # These signals raise KeyboardInterrupt, which stops Stan's chains and removes temporary files.
    for signal_number in list_catchable_signals("SIGTERM", "SIGHUP"):
        signal.signal(signal_number, signal.default_int_handler)
    # The garbage collection at exit would add a third of a second to every command.
    atexit.register(gc.freeze)

    if arguments.command == "self-test":
        return EXIT_SUCCESS if commands.run_self_test(arguments) else EXIT_INTERNAL_ERROR
    return EXIT_SUCCESS if commands.HANDLERS[arguments.command](arguments) else EXIT_NOT_CONVERGED


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default that of the process, and return its exit status."""
    # Set before NumPy loads, so that no idle BLAS thread is ever started: see api.fit.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # PySide otherwise creates each class on first use, and can crash if two threads do so at once.
    os.environ.setdefault("PYSIDE6_OPTION_LAZY", "0")
    use_utf8()
    try:
        return _dispatch_command(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except Exception as error:
        hints = getattr(error, "__notes__", ()) if isinstance(error, UserError) else ()
        print_stderr("\n".join([f"recs-desktop: {report_error(error)}", *hints]))
        return EXIT_BAD_INPUT if isinstance(error, UserError) else EXIT_INTERNAL_ERROR
