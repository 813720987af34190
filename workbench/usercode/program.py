"""The user's side of a traceback: its frames, its statements, and where each value came from."""

import ast
import inspect
import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import PurePosixPath
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any

from workbench._forking import cached_property
from workbench.findings import SourceLine
from workbench.registry import packages
from workbench.usercode.syntax import Names, Script, Spot, is_parameter
from workbench.usercode.values import operands_of, variables_of

if TYPE_CHECKING:
    from workbench.usercode.evaluation import Values

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
"""The folder of the workbench itself."""

_LIBRARY = r"""
    (site|dist)-packages/ | (^|/)lib/python\d | /Lib/ | ^<frozen | \.p[xy][ix]$ | /bin/workbench$
    | /({packages})\.\w+\.[^/]*$  # a module generated in the temporary folder, as PyG's layers are
    | ^<eval_with_key | _(propagate|edge_updater)_\w+\.py$  # torch.fx's, and for the user's layer
    | (^|/)({packages})/(_\w+|data\w*|graphbolt|loader|nn|sampl\w+|utils)/
"""


@dataclass(frozen=True)
class Frame:
    """One frame, in the same form whether its error was raised here or pasted."""

    file: str
    line: int
    function: str
    text: str = ""
    underlined: str = ""
    """In a pasted traceback, what Python 3.11 and later underline."""
    variables: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Empty, unless the exception itself is at hand."""
    source: str = field(default="", compare=False)
    """The whole file or cell, likewise."""
    entry: TracebackType | None = field(default=None, compare=False)
    error: BaseException | None = field(default=None, compare=False)

    @cached_property
    def values(self) -> "Values":
        from workbench.usercode.evaluation import Values

        return Values.at(self.entry, self.error) if self.entry else Values(self.variables)

    @property
    def marked(self) -> str:
        """The text of the operation that failed, where that is known."""
        node = self.values.failing
        is_known = isinstance(node, ast.expr) and self.source
        return (node and is_known and ast.get_source_segment(self.source, node)) or self.underlined

    @property
    def path(self) -> str:
        return self.file.replace("\\", "/")

    @property
    def is_users(self) -> bool:
        return not is_library(self.file)


@dataclass(frozen=True)
class Traceback:
    """An error's text and its frames, outermost first. Those of a worker process come last."""

    message: str
    frames: tuple[Frame, ...]
    error: BaseException | None = None
    """None if it was pasted."""

    @property
    def user_frames(self) -> list[Frame]:
        return [frame for frame in self.frames if frame.is_users]

    @property
    def library_frames(self) -> list[Frame]:
        return [frame for frame in self.frames if not frame.is_users]

    def passes_through(self, folder: str) -> bool:
        return any(f"/{folder}/" in f"/{frame.path}" for frame in self.library_frames)


class Program:
    def __init__(self, failure: Traceback, given: list[Script]) -> None:
        self._frames, self._given = failure.user_frames, given
        self._files: dict[str, Script] = {}
        self._names: dict[Script | None, Names] = {}
        self.has_script = bool(given)
        self.sources = cache(self._sources)

    # Scripts and frames

    @cached_property
    def _cells(self) -> list[Script]:
        """Every cell that this kernel has run, in order. One that was run twice is there twice."""
        histories = (frame.variables.get("_ih") for frame in self._frames)
        history = next((cells for cells in histories if type(cells) is list), [])
        texts = {f"Cell In[{n}]": text for n, text in enumerate(history) if text}
        # Under a cell magic, the history holds only the magic's call.
        ran = {shown_name(frame.file): frame.source for frame in self._frames if frame.source}
        return [Script(name, ran.get(name, text), cell=True) for name, text in texts.items()]

    @property
    def scripts(self) -> list[Script]:
        failing = (statement.script for statement in self.statements)
        return list(dict.fromkeys([*self._given, *self._cells, *failing, *self._files.values()]))

    @cached_property
    def calls(self) -> dict[Spot, Frame]:
        """The user's statements that were running, innermost first, each with its frame."""
        calls: dict[Spot, Frame] = {}
        for frame in reversed(self._frames):
            if statement := self._locate(frame):
                calls.setdefault(statement, frame)  # a comprehension's frame shares its statement
        return calls

    @property
    def statements(self) -> list[Spot]:
        return list(self.calls)

    @cached_property
    def innermost(self) -> Spot | None:
        """The statement of the user's last frame."""
        return next((s for s, frame in self.calls.items() if frame == self._frames[-1]), None)

    @cached_property
    def failing(self) -> Spot | None:
        """The call or operator in that statement which raised the error, if that is known."""
        marked = _squeezed(self._frames[-1].marked) if self.innermost else ""
        inside = self.innermost.within() if self.innermost else []
        return next((spot for spot in inside if _squeezed(spot.text) == marked), None)

    @property
    def operands(self) -> list[Spot]:
        """What met in the failing operation."""
        return [*map(self.failing.at, operands_of(self.failing.node))] if self.failing else []

    def _locate(self, frame: Frame) -> Spot | None:
        if frame.source:
            cells = [cell for cell in self._cells if cell.text.strip() == frame.source.strip()]
            script = cells[-1] if cells else self._file(frame.file, frame.source)
            return statement_at(script, frame.line, frame.marked)
        shown = _squeezed(frame.text.partition("\n")[0])
        for script in reversed(self._given):
            lines = enumerate(map(_squeezed, script.text.split("\n")), 1)
            if matching := [number for number, line in lines if shown and line == shown]:
                nearest = min(matching, key=lambda number: abs(number - frame.line))
                return statement_at(script, nearest, frame.marked)
            same = PurePosixPath(frame.path).name == PurePosixPath(script.name).name
            if not shown and (same or frame.file.startswith("<")):
                return statement_at(script, frame.line + 1 - script.first_line, frame.marked)
        for text in (frame.text, frame.text.partition("\n")[0]):
            whole = f"{text} ..." if text.endswith(":") else text
            fragment = Script(frame.file, whole, first_line=frame.line)
            if fragment.spots:
                return fragment.spots[0]
        return None

    def _file(self, name: str, text: str) -> Script:
        if name not in self._files:
            self._files[name] = Script(name, text)
        return self._files[name]

    def value(self, spot: Spot) -> Any:
        """Return what an expression holds now, if the exception is at hand and shows it."""
        for statement, frame in self.calls.items():
            same = self.names(statement.script) is self.names(spot.script)
            if same and spot.function == statement.function:
                return frame.values.get(spot.node)
        return None

    # Names

    def names(self, script: Script) -> Names:
        """Return the namespace of a script. All cells share one."""
        key = None if script.cell else script
        if key not in self._names:
            cells = (other for other in (*self._given, *self._cells) if other.cell)
            self._names[key] = Names(list(cells) if script.cell else [script])
        return self._names[key]

    def binding(self, use: Spot) -> Spot | None:
        return self.names(use.script).binding(use)

    def is_imported(self, spot: Spot) -> bool:
        """Whether an expression is a module or lies in one, like ``np.random``."""
        root = spot.text.partition(".")[0]
        if any(name.text == root and self.binding(name) for name in spot.within(ast.Name)):
            return False  # as after ds = ds.GeneratorDataset(...)
        return root in {*self.names(spot.script).imports, *packages(), "np", "random"}

    def can_assign(self, name: Spot) -> bool:
        """Whether ``name = f(name)`` may stand before the statement: not so for a global."""
        nested = ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
        if not name.is_a(ast.Name) or any(name.around(nested)):
            return False
        if name.function:
            target = self.binding(name)
            return bool(target and target.function == name.function) or is_parameter(name)
        frame = self.calls.get(name.statement)
        return frame is None or frame.function == "<module>"

    # Values

    def _sources(self, spot: Spot) -> list[Spot]:
        """Step back once: to what a name was given, or to what a function of the user's returns."""
        if spot.is_a(ast.Call):
            return self._returned(spot)
        if not spot.is_a(ast.Name | ast.Attribute):
            return []
        if target := self.binding(spot):
            return self._assigned(target)
        return self._passed(spot) if is_parameter(spot) else []

    def origins(self, spots: Iterable[Spot]) -> Iterator[Spot]:
        """Yield every expression that went into these, nearest first."""
        queue = list(spots)
        seen: set[Spot] = set()
        for spot in queue:
            for part in spot.within():
                if part not in seen and not isinstance(getattr(part.node, "ctx", 0), ast.Store):
                    seen.add(part)
                    yield part
                    queue += self.sources(part)

    def outermost(self, spot: Spot) -> Spot:
        """Follow a parameter out to the call that passed it, where one fix serves every layer."""
        while spot.statement in self.statements:
            callers = self.statements[self.statements.index(spot.statement) + 1 :]
            passed = [source for source in self.sources(spot) if source.statement in callers]
            if spot.is_a(ast.Call) or len(passed) != 1 or self.binding(spot):
                break
            spot = passed[0]
        return spot

    @cached_property
    def inputs(self) -> list[Spot]:
        """Every expression that went into the running statements, nearest first."""
        return [spot for statement in self.statements for spot in self.origins([statement])]

    def _assigned(self, target: Spot) -> list[Spot]:
        statement = target.statement.node
        value = getattr(statement, "iter", None) or getattr(statement, "value", None)
        if value is None:
            return []
        whole = target.at(value)
        if not (target.parent.is_a(ast.Tuple) and target.statement.is_a(ast.Assign)):
            return [whole]
        names = target.parent.node.elts
        return [
            part.at(part.node.elts[names.index(target.node)])
            if part.is_a(ast.Tuple) and len(part.node.elts) == len(names)
            else part
            for part in self._returned(whole) or [whole]
        ]

    def _returned(self, call: Spot) -> list[Spot]:
        if not call.called:
            return []
        script, function = call.script, self.value(call.at(call.node.func))
        if inspect.isfunction(function) and call.called not in self.names(script).functions:
            file = function.__code__.co_filename
            if not is_library(file):
                script = self._file(file, "".join(linecache.getlines(file)))
        return self.names(script).returned(call.called)

    def _passed(self, parameter: Spot) -> list[Spot]:
        """Return the argument behind a parameter: in the traceback's call, or else in any call."""
        function = parameter.function
        assert function
        names = [arg.arg for arg in (*function.node.args.posonlyargs, *function.node.args.args)]
        names = names[1:] if names[:1] in (["self"], ["cls"]) else names
        position = names.index(parameter.text) if parameter.text in names else len(names) + 99
        running = [statement.function for statement in self.statements[:-1]]
        if function in running:
            caller = self.statements[running.index(function) + 1]
            calls = [c for c in caller.within(ast.Call) if c.argument(position, parameter.text)]
            marked = [call for call in calls if call.text == self.calls[caller].marked]
            named = [call for call in calls if call.called == function.node.name]
            calls = marked or named or (calls if len(calls) == 1 else [])  # model(x) runs forward
        else:
            calls = self.names(parameter.script).calls[function.node.name]
        return [given for call in calls if (given := call.argument(position, parameter.text))]


def statement_at(script: Script, line: int, marked: str) -> Spot | None:
    """Return a line's statement. Of several, the one that is underlined, or else the largest."""
    around = [
        spot
        for spot in script.spots
        if spot.is_a(ast.stmt) and spot.node.lineno <= line <= spot.node.end_lineno
    ]
    innermost = [spot for spot in around if spot.node.lineno == around[-1].node.lineno]
    return max(innermost, key=lambda s: (marked in s.text, len(s.within())), default=None)


def _squeezed(line: str) -> str:
    return "".join(line.split()).replace("'", '"')


# Frames and their variables


@cache
def is_library(path: str) -> bool:
    pattern = _LIBRARY.format(packages="|".join(sorted(packages())))
    return path.startswith(PACKAGE) or bool(re.search(pattern, path.replace("\\", "/"), re.VERBOSE))


def live_frame(frame: FrameType, line: int) -> Frame:
    """Describe a frame of this process, with its variables and its source."""
    file, variables = frame.f_code.co_filename, variables_of(frame)
    text, source = linecache.getline(file, line).strip(), "".join(linecache.getlines(file))
    return Frame(file, line, frame.f_code.co_name, text, "", variables, source)


MAGIC_CELLS: dict[str, int] = {}
"""The number of each cell whose body our magic compiled, by its file."""


def shown_name(file: str) -> str:
    """Name a notebook's cell by its number, and leave a file's path alone."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if not shell:
        return file
    if hasattr(shell.compile, "format_code_name"):
        return " ".join(shell.compile.format_code_name(file) or [file])
    number = MAGIC_CELLS.get(file)  # IPython 7 keeps no numbers, so its history is searched
    if number is None and file in getattr(linecache, "_ipython_cache", ()):
        text = "".join(linecache.getlines(file)).strip()
        history = enumerate(shell.history_manager.input_hist_parsed)
        number = max((n for n, cell in history if cell.strip() == text), default=None)
    return file if number is None else f"Cell In[{number}]"


def user_lines(most: int | None = None) -> tuple[SourceLine, ...]:
    """Return where the user's own frames are just now, the innermost first."""
    frames = (place for place in traceback.walk_stack(sys._getframe()) if _is_users(place[0]))
    return tuple(_source_line(f.f_code.co_filename, line) for f, line in islice(frames, most))


def user_line() -> SourceLine | None:
    return next(iter(user_lines(1)), None)


def _is_users(frame: FrameType) -> bool:
    return not is_library(frame.f_code.co_filename)


def _source_line(file: str, line: int) -> SourceLine:
    return SourceLine(shown_name(file), line, linecache.getline(file, line).strip())
