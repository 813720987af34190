"""One traceback, in the same form whether it was raised here or pasted."""

import linecache
import re
import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from workbench.registry import packages

PACKAGE = __file__.removesuffix("frames.py")[: -len("usercode/")]
"""The folder of the workbench itself."""

_LIBRARY = r"""
    (site|dist)-packages/ | (^|/)lib/python\d | /Lib/ | ^<frozen | \.p[xy][ix]$
    | /({packages})\.\w+\.[^/]*$  # a module generated in the temporary folder, as PyG's layers are
    | (^|/)({packages})/(_\w+|data\w*|graphbolt|loader|nn|sampl\w+|utils)/
"""


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str
    text: str = ""
    marked: str = ""
    """The expression that Python 3.11 and later underline."""
    variables: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Empty, unless the exception itself is at hand."""
    source: str = field(default="", compare=False)
    """The whole file or cell, likewise."""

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

    @property
    def user_frames(self) -> list[Frame]:
        return [frame for frame in self.frames if frame.is_users]

    @property
    def library_frames(self) -> list[Frame]:
        return [frame for frame in self.frames if not frame.is_users]

    def passes_through(self, folder: str) -> bool:
        return any(f"/{folder}/" in f"/{frame.path}" for frame in self.library_frames)


def is_library(path: str) -> bool:
    pattern = _LIBRARY.format(packages="|".join(sorted(packages())))
    return path.startswith(PACKAGE) or bool(re.search(pattern, path.replace("\\", "/"), re.VERBOSE))


def live_frame(frame: FrameType, line: int, marked: str = "") -> Frame:
    """Describe a frame of this process, with its variables and its source."""
    file, variables = frame.f_code.co_filename, ChainMap(dict(frame.f_locals), frame.f_globals)
    text, source = linecache.getline(file, line).strip(), "".join(linecache.getlines(file))
    return Frame(file, line, frame.f_code.co_name, text, marked, variables, source)


def shown_name(file: str) -> str:
    """Name a notebook's cell as its tracebacks do, and leave a file's path alone."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    label = shell and shell.compile.format_code_name(file)
    return " ".join(label) if label else file
