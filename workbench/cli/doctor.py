"""``workbench doctor``: what is installed here, and whether the screen can appear."""

import platform
import re
import sys
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import workbench as wb

DISTRIBUTION = "sampling-workbench"
FRAMEWORKS = ("torch", "dgl", "torch-geometric", "pyg-lib", "torch-sparse", "mindspore")
EXTENSIONS = {
    DISTRIBUTION: DISTRIBUTION,
    "anywidget": "anywidget",
    "@jupyter-widgets/jupyterlab-manager": "jupyterlab_widgets",
}
"""Each JupyterLab extension that is needed, and the distribution that installs it."""


class Line(NamedTuple):
    name: str
    state: str
    faulty: bool = False


def examine() -> dict[str, list[Line]]:
    """Return the lines of each section. A section that cannot be examined says why."""
    sections: dict[str, Callable[[], Iterator[Line]]] = {
        "System": _system,
        "Libraries": _libraries,
        "Frameworks (optional)": _frameworks,
        "Back ends": _backends,
        "JupyterLab extensions": _extensions,
    }
    found: dict[str, list[Line]] = {}
    for title, lines in sections.items():
        try:
            found[title] = list(lines())
        except Exception as error:  # a broken install is what this command is for
            found[title] = [Line("cannot be examined", repr(error), faulty=True)]
    return found


def render(sections: dict[str, list[Line]]) -> str:
    """Lay the sections out as plain text, to paste into a bug report."""
    every = [line for lines in sections.values() for line in lines]
    width = max(len(line.name) for line in every)
    text = []
    for title, lines in sections.items():
        rows = [
            f"{'!' if faulty else ' '} {name:{width}}  {state}" for name, state, faulty in lines
        ]
        text.append("\n".join([title, *rows]))
    faulty = any(line.faulty for line in every)
    return "\n\n".join([*text, "Fix the lines marked !" if faulty else "Everything is in order."])


def _system() -> Iterator[Line]:
    yield Line("workbench", f"{wb.__version__} in {Path(wb.__file__).parent}")
    yield Line("Python", f"{platform.python_version()} at {sys.executable}")
    yield Line("platform", platform.platform())


def _libraries() -> Iterator[Line]:
    for requirement in metadata.requires(DISTRIBUTION) or ():
        if "extra ==" not in requirement:
            name = re.split(r"[^\w.-]", requirement)[0]
            version = _version(name)
            yield Line(name, version or f"missing: pip install {name}", faulty=not version)


def _frameworks() -> Iterator[Line]:
    for name in (*FRAMEWORKS, "distributed", "notebook"):
        yield Line(name, _version(name) or "not installed")


def _backends() -> Iterator[Line]:
    from workbench.engine.backends.dispatch import BACKENDS, pick_backend

    graph = wb.Graph.from_edges([0], [1])
    for name in (name for name in BACKENDS if name != "auto"):
        try:
            pick_backend(name, graph)
        except wb.WorkbenchError as error:
            reason = error.report[0].message.partition(": ")[2].rstrip(".")
            is_absent = name == "cupy" and error.__cause__ is not None  # no CuPy, or no GPU
            yield Line(name, f"unavailable: {reason}", faulty=not is_absent)
        except Exception as error:  # for want of a compiler, or of a newer driver
            yield Line(name, f"is there, but cannot run a kernel: {error}", faulty=True)
        else:
            tried = ": small draws on the GPU equal NumPy's" if name == "cupy" else ""
            yield Line(name, f"available{tried}")


def _extensions() -> Iterator[Line]:
    from jupyter_core.paths import jupyter_path
    from jupyterlab.commands import get_app_dir
    from jupyterlab_server.config import get_page_config

    app_dir: Any = get_app_dir
    page = get_page_config(jupyter_path("labextensions"), str(Path(app_dir(), "settings")))
    installed = {extension["name"] for extension in page["federated_extensions"]}
    for name, distribution in EXTENSIONS.items():
        if name not in installed:
            yield Line(name, f"missing: install {distribution} again, beside JupyterLab", True)
        elif name in page["disabledExtensions"]:
            yield Line(name, f"disabled: jupyter labextension enable {name}", True)
        else:
            yield Line(name, "active")


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
