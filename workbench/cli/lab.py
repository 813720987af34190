"""``workbench [FILE]``: JupyterLab, in this process, on a notebook that runs itself."""

import argparse
import json
import os
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from jupyter_core.paths import jupyter_data_dir
from jupyter_server.serverapp import flags as server_flags
from jupyterlab.labapp import LabApp

from workbench.cli.commands import COMMANDS
from workbench.cli.starter import Starter, starter_in
from workbench.findings import refusal
from workbench.findings.words import listing
from workbench.io.examples import EXAMPLES


class Launch(NamedTuple):
    """What to serve, what to open in it, and the arguments for JupyterLab."""

    root: Path
    starter: Starter
    options: list[str]


def launch(arguments: list[str]) -> int:
    """Serve until the user stops the server."""
    root, starter, options = plan(arguments)
    path = starter.path.relative_to(root).as_posix()
    print(f"Opening {starter.path}", flush=True)
    app: Any = LabApp
    server = app.initialize_server([f"--LabApp.default_url=/lab/tree/{quote(path)}", *options])
    page = server.web_app.settings.setdefault("page_config_data", {})
    page["workbenchStarter"] = json.dumps({"path": path, "code": starter.code})
    server.start()
    return 0


def plan(arguments: list[str]) -> Launch:
    """Read the command line, and write the notebook if it needs a new one."""
    parser = argparse.ArgumentParser("workbench", add_help=False, allow_abbrev=False)
    parser.add_argument("file", metavar="FILE", nargs="?")
    parser.add_argument("--ip", "--ServerApp.ip", default="127.0.0.1")
    parser.add_argument("--notebook-dir", "--ServerApp.root_dir", dest="root", default=".")
    own, options = parser.parse_known_args(_joined(arguments))
    if extra := [option for option in options if not option.startswith("-")]:
        message = f"One FILE can be opened, but {own.file!r} is followed by {extra[0]!r}."
        raise refusal("invalid-argument", message)

    root, source = _absolute(own.root), None if own.file is None else _find(own.file)
    if isinstance(source, Path) and source.suffix == ".ipynb":
        root, starter = root if source.is_relative_to(root) else source.parent, Starter(source)
    else:
        if root.is_dir() and not os.access(root, os.W_OK):
            root = Path(jupyter_data_dir(), "workbench")
            root.mkdir(parents=True, exist_ok=True)
        starter = starter_in(root, source)
    ours = ["--allow-root", f"--ip={own.ip}", f"--ServerApp.root_dir={root}"]
    return Launch(root, starter, [*ours, *options])


def _joined(arguments: list[str]) -> list[str]:
    """Turn ``--port 8888`` into ``--port=8888``, so that no option's value is taken for FILE."""
    flags = {*server_flags, *LabApp.flags, "help-all"}
    joined, rest = [], iter(arguments)
    for argument in rest:
        takes_value = argument[:2] == "--" and "=" not in argument and argument[2:] not in flags
        value = next(rest, None) if takes_value and argument != "--" else None
        joined.append(argument if value is None else f"{argument}={value}")
    return joined


def _find(name: str) -> Path | str:
    """Return the file that is named, or else the example."""
    if name and os.path.exists(path := _absolute(name)):
        return path
    if name in EXAMPLES:
        return name
    beside = [str(path) for path in Path(name).parent.glob("*")]
    near = get_close_matches(name, [*COMMANDS, *EXAMPLES, *beside], n=1)
    raise refusal(
        "unreadable-file",
        f"There is no file, example or command {name!r}.",
        cause=f"Did you mean {near[0]!r}?"
        if near
        else f"The examples are {listing(EXAMPLES, most=9)}.",
    )


def _absolute(name: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(name)))
