"""Reads the command line. Each command imports what it needs, so that none waits for another's."""

import argparse
import io
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import workbench as wb

USAGE = """\
workbench [FILE] [JupyterLab options]
       workbench lessons DIR [--no-solutions]
       workbench explain LOG [SCRIPT]
       workbench doctor"""

ABOUT = """\
See and debug neighbor sampling for graph neural networks.

With no command, open JupyterLab on a notebook that shows the workbench. FILE is a graph file or
folder, an example's name such as karate, or a notebook. Options such as --no-browser and --port
go to JupyterLab."""

COMMANDS = ("lessons", "explain", "doctor")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, or 1 if its answer is no, or 2 if its input is refused."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a log may hold what the console cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    is_command = bool(arguments) and arguments[0] in COMMANDS
    questions = [argument for argument in arguments if argument in ("-h", "--help", "--version")]
    try:
        if is_command or questions:
            options = vars(_parser().parse_args(arguments if is_command else questions))
            return options.pop("run")(**options)
        from workbench.cli.lab import launch

        return launch(arguments)
    except wb.WorkbenchError as error:
        problem = " ".join(f"{found.message} {found.cause}".strip() for found in error.report)
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    print(f"workbench: {problem}", file=sys.stderr)
    return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "workbench", USAGE, ABOUT, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--version", action="version", version=f"workbench {wb.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="", prog="workbench")

    def command(name: str, summary: str, run: object) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        added.set_defaults(run=run)
        return added

    lessons = command("lessons", "copy the course, keeping files that are there", _lessons)
    lessons.add_argument("folder", metavar="DIR", type=Path)
    lessons.add_argument(
        "--no-solutions", dest="solutions", action="store_false", help="leave the answers out"
    )

    explain = command("explain", "find the cause of a framework's error, and a fix", _explain)
    explain.add_argument("log", metavar="LOG", help="a file with the traceback, or - for stdin")
    explain.add_argument(
        "script", metavar="SCRIPT", type=Path, nargs="?", help="the code that failed; never run"
    )
    explain.add_argument("--json", dest="as_json", action="store_true", help="print JSON")

    command("doctor", "print versions, back ends and the state of the extensions", _doctor)
    return parser


def _lessons(folder: Path, solutions: bool) -> int:
    from workbench.course import copy_lessons
    from workbench.findings.words import listing, plural

    copied, kept = copy_lessons(folder, solutions=solutions)
    print(f"Copied {plural(len(copied), 'file')} to {folder}.")
    if kept:
        print(f"Kept what was already there: {listing(kept)}.")
    if not solutions and (folder / "solutions.md").exists():
        print("solutions.md was there already: remove it before you hand the folder out.")
    print("To begin, run `workbench 01-tour.ipynb` in that folder.")
    return 0


def _explain(log: str, script: Path | None, as_json: bool) -> int:
    data = sys.stdin.buffer.read() if log == "-" else Path(log).read_bytes()
    report = wb.explain(data.decode("utf-8-sig", errors="replace"), script=script)
    print(json.dumps([found.to_dict() for found in report], indent=2) if as_json else report)
    return 0 if len(report) else 1


def _doctor() -> int:
    from workbench.cli.doctor import examine, render

    sections = examine()
    print(render(sections))
    return int(any(line.faulty for lines in sections.values() for line in lines))
