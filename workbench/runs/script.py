"""``workbench run``: a script runs as under ``python``, with a run looking on.

The process is the script's from then on. The report is its last output, after that of the script's
threads and exit handlers. Ranks that the script starts are recorded too.
"""

import atexit
import builtins
import json
import os
import sys
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from html import escape
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from workbench._files import begins_with, replacing, require_savable
from workbench.checks.epoch import Pass
from workbench.findings import Report, WorkbenchError, refusal
from workbench.findings.report import headline, read_codes
from workbench.runs import ranks
from workbench.runs.ranks import Folder, Part, State, Torchrun
from workbench.runs.record import JobRun
from workbench.usercode.program import PACKAGE

_FROM_PARENT = "WORKBENCH_PARENT_RUN"
"""The environment variable that hands the options to a rank which the script has started."""


@dataclass(frozen=True)
class Options:
    ignore: Sequence[str] = ()
    stop: bool = False
    folder: str = ""
    """Where a process leaves its findings for the one that reports."""


def run_script(
    argv: Sequence[str], *, json_file: str | None, html_file: str | None, options: Options
) -> int:
    """Run ``argv`` as this process's main program, and report. Return the exit status."""
    read_codes(options.ignore)
    source, process = Path(argv[0]).read_bytes(), os.getpid()
    if inherited := os.environ.pop(_FROM_PARENT, ""):
        with _as_rank(Options(**json.loads(inherited)), int(os.environ["LOCAL_RANK"])):
            error = _execute(argv, source, nullcontext())
            return _end_as(error, _show(error))
    outputs = _outputs(argv[0], json_file, html_file)
    torchrun = Torchrun.of_this_process()
    run = ScriptRun(replace(options, folder=str(torchrun.folder.path)) if torchrun else options)
    children = _Children(options, os.path.realpath(argv[0]))
    with children.recorded():
        error = _execute(argv, source, run.recording())
    status = _show(error)
    if os.getpid() != process:  # a forked child has run to the script's end
        return _end_as(error, status)
    part = run.part("failed" if status else "finished")
    _finish_program()
    run.post(part)
    with torchrun.turn(has_failed=bool(status)) if torchrun else nullcontext(True) as is_ours:
        others = children.parts(has_failed=bool(status))
        if is_ours:
            own = torchrun.folder.parts() if torchrun else [part]
            verdict = _publish(_joined(own, others), outputs, argv[0])
            status = status or verdict
    return _end_as(error, status)


# The run


class Stopped(SystemExit):
    """``--stop`` has ended the job. A script's ``except Exception`` lets it through."""


class ScriptRun(JobRun):
    """It tells of each error in one line, and none of its own faults reaches the script."""

    def __init__(self, options: Options, rank: int | None = None) -> None:
        super().__init__(ignore=options.ignore)
        self.history = None  # no screen will show it
        self._options, self._name, self._has_error = options, uuid.uuid4().hex, False
        self.rank = _number("RANK", 0) if rank is None else rank
        self.world_size = _number("WORLD_SIZE", 1)
        self.post(Part(self.rank, self.world_size, "running", 0, Report()))

    def _follow(self, given: Any, start: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        self._stop_if_due()
        was_started = False

        def started() -> Iterator[Any]:
            nonlocal was_started
            was_started = True
            return start()

        try:
            self.rank, self.world_size = ranks.rank_and_world_size() or (self.rank, self.world_size)
            return super()._follow(given, started)
        except Exception as error:
            if was_started:
                raise
            self._failed("a loader", error)
        return start()

    def take(self, done: Pass, batch: Any, named: Any) -> bool:
        self._stop_if_due()
        with self._guarded("a batch"):
            return super().take(done, batch, named)
        return False

    def end(self, done: Pass, *, is_whole: bool = False) -> None:
        with self._guarded("an epoch"):
            super().end(done, is_whole=is_whole)

    def tell(self) -> None:
        with self._guarded("the findings so far"):
            super().tell()
            if self._options.folder:  # this rank may be killed before it can post again
                with self.aside():
                    report = self.summed(with_open_passes=False)
                self.post(Part(self.rank, self.world_size, "running", self.audited, report))
        callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe()))
        if "__del__" not in callers:  # after a break, where Python would drop the exception
            self._stop_if_due()

    def announce(self, news: Report) -> None:
        for found in (found for found in news if found.severity == "error"):
            self._has_error, source = True, found.evidence.source
            where = f" at {os.path.basename(source.file)}, line {source.line}" if source else ""
            who = f" on rank {self.rank}" if self.world_size > 1 else ""
            then = "Stopping the job" if self._options.stop else "The report follows at the end"
            _write(2, f"workbench: error {found.code}{where}{who}. {then}.\n")

    def _stop_if_due(self) -> None:
        if self._options.stop and self._has_error:
            self.add(Report(unchecked={"the rest of the job": "--stop ended it"}))
            raise Stopped(1)

    @contextmanager
    def _guarded(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._failed(what, error)

    def _failed(self, what: str, error: Exception) -> None:
        self.add(Report(unchecked={what: _our_fault(error)}, coverage={"edges": "unchecked"}))

    def part(self, state: State) -> Part:
        try:
            report = self.report
        except Exception as error:
            report = Report(
                unchecked={"the job": _our_fault(error)}, coverage={"edges": "unchecked"}
            )
        return Part(self.rank, self.world_size, state, self.audited, report)

    def post(self, part: Part) -> None:
        if self._options.folder:
            Folder(Path(self._options.folder)).post(self._name, part)


def _our_fault(error: Exception) -> str:
    return f"the workbench failed, with {headline(error):.120}"


def _number(variable: str, default: int) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else default


# Doing as python does


def _execute(argv: Sequence[str], source: bytes, recording: Any) -> BaseException | None:
    """Return what ended the script, unless it ran to its end."""
    file = os.path.join(os.getcwd(), argv[0])
    main = ModuleType("__main__")
    vars(main).update(
        __file__=file,
        __cached__=None,
        __loader__=SourceFileLoader("__main__", file),
        __builtins__=builtins,
        __annotations__={},
    )
    for name in {"__main__", "__mp_main__"} & sys.modules.keys():  # multiprocessing's alias
        sys.modules[name] = main
    sys.argv = [*argv]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(file))
    try:
        with recording:
            exec(compile(source, file, "exec", dont_inherit=True), vars(main))
    except BaseException as error:
        return error
    return None


def _show(error: BaseException | None) -> int:
    """Print what python prints for a program that ends so, and return its exit status."""
    if error is None:
        return 0
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return error.code or 0
        with suppress(Exception):
            print(error.code, file=sys.stderr)
        return 1
    _drop_our_frames(error, set())
    try:
        sys.excepthook(type(error), error, error.__traceback__)
    except SystemExit as leaving:
        return _show(leaving)
    except Exception:
        sys.__excepthook__(type(error), error, error.__traceback__)
    return 1


def _drop_our_frames(error: BaseException | None, seen: set[int]) -> None:
    """Leave the traceback that the error would have had with no run looking on."""
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    ours = (PACKAGE + "runs" + os.sep, PACKAGE + "adapters" + os.sep)
    kept, entry = [], error.__traceback__
    while entry and entry.tb_frame.f_code.co_name != "__torch_dispatch__":
        if not entry.tb_frame.f_code.co_filename.startswith(ours):
            kept.append(entry)
        entry = entry.tb_next
    error.__traceback__ = None
    for one in reversed(kept):
        error.__traceback__ = TracebackType(
            error.__traceback__, one.tb_frame, one.tb_lasti, one.tb_lineno
        )
    for other in (error.__cause__, error.__context__):
        _drop_our_frames(other, seen)


def _finish_program() -> None:
    """Wait for the script's threads and run its exit handlers, as python would do after us."""
    with suppress(KeyboardInterrupt):
        vars(threading)["_shutdown"]()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]


def _end_as(error: BaseException | None, status: int) -> int:
    """After Ctrl-C python dies by the signal, which tells a shell to leave its loop."""
    if isinstance(error, KeyboardInterrupt):
        sys.excepthook = lambda *_: None  # it has been shown
        raise KeyboardInterrupt
    return status


# Ranks that the script starts


@dataclass
class _Children:
    """Those of ``torch.multiprocessing.spawn``, and copies of the script as Lightning starts."""

    options: Options
    script: str
    started: list[Callable[[], bool]] = field(default_factory=list)

    @contextmanager
    def recorded(self) -> Iterator[None]:
        yield

    def parts(self, *, has_failed: bool) -> list[Part]:
        return []


@contextmanager
def _as_rank(options: Options, rank: int) -> Iterator[None]:
    yield


def _joined(own: list[Part], children: list[Part]) -> Report:
    return ranks.joined([*own, *children])


# The report

_PAGE = """\
<!DOCTYPE html>
<!-- A report of workbench run -->
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{script}: workbench report</title>
</head>
<body style="font-family:system-ui,sans-serif;max-width:820px;margin:2em auto;padding:0 1em">
<h1 style="font-size:18px">{script}</h1>
{report}
</body>
</html>
"""


def _is_json_report(path: Path) -> bool:
    with suppress(ValueError, RecursionError), path.open("rb") as file:
        if file.read(1) == b"{":
            return {"findings", "coverage"} <= json.loads(b"{" + file.read()).keys()
    return False


_KINDS = {
    "json": ("a JSON report", _is_json_report),
    "html": ("an HTML report", begins_with(_PAGE[: _PAGE.index("<html")].encode())),
}


def _outputs(script: str, json_file: str | None, html_file: str | None) -> dict[str, Path]:
    """Resolve the paths before the script can change folder, and refuse what cannot be written."""
    given = {"json": json_file, "html": html_file}
    paths = {
        form: Path(os.path.realpath(os.path.expanduser(name)))
        for form, name in given.items()
        if name is not None
    }
    if len({Path(script).resolve(), *paths.values()}) <= len(paths):
        raise refusal("invalid-argument", "The script, --json and --html each need their own file.")
    if _number("GROUP_RANK", _number("RANK", 0)) > 0:  # rank 0 is elsewhere, and writes them
        return {}
    for form, path in paths.items():
        require_savable(path, *_KINDS[form])
    return paths


def _publish(report: Report, outputs: dict[str, Path], script: str) -> int:
    """Print and save the report. Return 1 after an error finding, or 2 if a save has failed."""
    status = 0 if report.ok else 1
    _write(1, f"\nworkbench: {report!r}\n")
    for form, path in outputs.items():
        if form == "json":
            text = ranks.as_json(report)
        else:
            text = _PAGE.format(script=escape(script), report=report._repr_html_())
        try:
            with replacing(path, *_KINDS[form]) as file:
                file.write(text.encode(errors="backslashreplace"))
        except WorkbenchError as error:
            _write(2, f"workbench: {error.report[0].message}\n")
            status = status or 2
    return status


def _write(descriptor: int, text: str) -> None:
    """The script may have replaced or closed ``sys.stdout``, and its reader may be gone."""
    with suppress(OSError), open(descriptor, "w", errors="backslashreplace", closefd=False) as file:
        file.write(text)
