"""The public names and signatures. After adding to them, run ``python -m tests.test_api``."""

import inspect
import subprocess
import sys
from pathlib import Path

import workbench as wb

SNAPSHOT = Path(__file__).with_name("api.txt")

# Shared between the layers, but no part of the manual.
INTERNAL = {
    "Graph": {"node_sets", "edge_sets"},
    "Sample": {"batch", "drawn", "examine", "request"},
    "Hop": {"batch", "request", "rows", "cycles", "default_id", "width"},
}
BUILT_FOR_THE_USER = {"Graph", "Sample", "Nodes", "Edges", "SparseNodes", "SparseEdges", "Pipeline"}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("workbench.")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    for name in sorted(names - INTERNAL.get(cls.__name__, set())):
        if not name.startswith("_"):
            member = getattr(cls, name, None)
            callable_ = inspect.isfunction(member) or inspect.ismethod(member)
            yield f"{cls.__name__}.{name}{signature(member) if callable_ else ''}"


def describe():
    for name in sorted(wb.__all__):
        exported = getattr(wb, name)
        if not inspect.isclass(exported):
            yield f"{name}{signature(exported)}"
            continue
        yield name if name in BUILT_FOR_THE_USER else f"{name}{signature(exported.__init__)}"
        yield from members(exported)
    sample = wb.sample_links(wb.example("tiny"), ([1], [0]), [1])
    for result in (
        sample.hops[0],
        sample.hops[0].block,
        sample.links[None],
        wb.compare(sample, sample),
    ):
        yield from members(type(result))


def test_the_public_api_is_the_snapshot():
    assert list(describe()) == SNAPSHOT.read_text().splitlines()


def test_sampling_loads_no_heavy_library():
    script = (
        "import sys, workbench as wb\n"
        "print(wb.sample(wb.example('tiny'), [0], [2, 2]))\n"
        "heavy = {'ipywidgets', 'anywidget', 'IPython', 'matplotlib', 'numba', 'cupy', 'torch'}\n"
        "assert not heavy & set(sys.modules), heavy & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_module_shares_its_name_with_an_export():
    modules = {path.stem for path in Path(wb.__file__).parent.iterdir()}
    assert not modules & set(wb.__all__)


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in describe()))
