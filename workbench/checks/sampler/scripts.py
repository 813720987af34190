"""A counterexample as a program: the sampler, then the input and the one check that fails."""

import textwrap
from collections.abc import Callable
from importlib.metadata import packages_distributions, version
from typing import Any

import numpy as np

from workbench.checks.sampler.adapters import Adapter
from workbench.checks.sampler.cases import STATE_STEP, Case
from workbench.checks.sampler.sources import plain_source, sampler_source
from workbench.checks.sampler.tallies import Alarm
from workbench.checks.sampler.trials import HUNG, Failure
from workbench.engine.request import Request

_NOT_AN_EDGE = ("phantom-edge", "local-ids", "reversed-edges")

_PROGRAM = """\
{comment}

{sampler}


def reproduce():
{body}


if __name__ == "__main__":
    reproduce()
"""

_CRASH = """\
faulthandler.{watch}
draw = new_sampler({state})
for seeds in {calls}:
    draw(seeds)"""

_AUDIT = """\
draw = new_sampler({state})
for seeds in {calls}:
    batch = draw(seeds.copy())
    wb.audit(graph, batch, seeds=seeds, fanouts=fanouts, **options).raise_for_errors()"""

_EDGES_EXIST = """\
real = set(zip(src.tolist(), dst.tolist()))
draw = new_sampler({state})
for seeds in {calls}:
    batch = draw(seeds)
    for hop in range(len(fanouts)):
        drawn = edges(batch, seeds, hop)
        print(f"seeds {{seeds}}, hop {{hop + 1}}: {{drawn}}")
        assert set(drawn) <= real, f"not in the graph: {{set(drawn) - real}}\""""

_RERUN = """\
def run():
    draw = new_sampler({state})
    return [edges(draw(seeds.copy()), seeds, {hop}) for seeds in {calls}]

first, second = {first}, run()
assert first == second, f"one random state, two results:\\n{{first}}\\n{{second}}\""""

_COUNT = """\
def positions(batch, hop, nodes):
    \"\"\"For each of the nodes expanded: where its draws stand among its own edges.\"\"\"
    rows = {{}}
    for {ends} in edges(batch, seeds, hop):
        if node in nodes:
            rows.setdefault(node, []).append({others}[{own} == node].tolist().index(neighbor))
    return [sorted(row) for row in rows.values()]

(seeds,) = calls
{batches}
{tables}
trials = {trials}
print(f"{{np.mean(trials):.1%}} of {{len(trials)}}, where {chance:.1%} is right")
assert abs(np.mean(trials) - {chance:.6g}) <= {tolerance:.3g}, "further off than chance allows\""""

_READ_EDGES = """\
def edges(batch, seeds, hop):
    drawn = wb.as_sample(graph, batch, seeds=seeds, fanouts=fanouts, **options).hops[hop]
    return list(zip(drawn.src.tolist(), drawn.dst.tolist()))"""


def write_script(
    failure: Failure,
    request: Request,
    make_sampler: Callable[..., Any],
    pickled: Callable[[], bytes],
) -> str:
    """Return the program. All but the sampler is inside one function, where no name can clash."""
    check = _check(failure, request, isinstance(make_sampler, Adapter))
    columns, reads_edges = (
        failure.case.columns(request),
        "edges(batch" in check or "edges(draw" in check,
    )
    notes = [f"{failure.finding.code}: {failure.finding.message}"]
    if isinstance(make_sampler, Adapter):
        sampler, maker, reader = _quote(make_sampler, "weights" in columns, reads_edges)
        notes.append(f"Seen with {_versions(make_sampler.library.modules)}.")
    else:
        sampler, reader = sampler_source(make_sampler, pickled), _READ_EDGES
        maker = "make_sampler(graph, list(fanouts), random_state)"
    steps = [f"def new_sampler(random_state):\n    return {maker}", *[reader] * reads_edges, check]

    imports = ["import faulthandler"] * ("faulthandler" in check) + ["import numpy as np"]
    inputs = _inputs(failure.case, request)
    if any("(graph, " in step for step in steps):
        scores = "".join(f", {name}={name}" for name in list(columns)[2:])
        imports.append("import workbench as wb")
        inputs.append(f"graph = wb.Graph.from_edges(src, dst, num_nodes=num_nodes{scores})")
    if any("**options" in step for step in steps):
        inputs.append(f"options = {request.method}")
    return _PROGRAM.format(
        comment="\n".join(f"# {line}" for note in notes for line in textwrap.wrap(note, 96)),
        sampler=sampler,
        body=textwrap.indent("\n\n".join(["\n".join(imports), "\n".join(inputs), *steps]), "    "),
    )


def _quote(adapter: Adapter, is_weighted: bool, reads_edges: bool) -> tuple[str, str, str]:
    """Return an adapter's source, the call that makes a sampler, and the reader of its edges."""
    library = adapter.library
    functions = [library.setup, library.sampler, library.edges if reads_edges else None]
    blocks = [plain_source(function) for function in functions if function]
    blocks += [f"{library.setup.__name__}()"] if library.setup else []
    weights = "weights" if is_weighted else None
    arguments = f"src, dst, {weights}, num_nodes, fanouts, {adapter.replace}, random_state"
    reader = f"def edges(batch, seeds, hop):\n    return {library.edges.__name__}(batch, hop)"
    return "\n\n\n".join(blocks), f"{library.sampler.__name__}({arguments})", reader


def _inputs(case: Case, request: Request) -> list[str]:
    dtypes = case.id_dtype, case.id_dtype, "float64"
    columns = zip(case.columns(request).items(), dtypes, strict=False)
    calls = [list(seeds) for seeds in case.calls]
    return [
        *(f'{name} = np.array({ids.tolist()}, dtype="{dtype}")' for (name, ids), dtype in columns),
        f"num_nodes, fanouts = {case.num_nodes}, {case.listed_fanouts(request)}",
        f'calls = [np.array(seeds, dtype="{case.id_dtype}") for seeds in {calls}]',
    ]


def _check(failure: Failure, request: Request, is_adapter: bool) -> str:
    case, found = failure.case, failure.finding
    if failure.alarm:
        return _count(failure, failure.alarm, request)
    run = {"state": case.random_state, "calls": "calls" + f" * {case.repeats}" * (case.repeats > 1)}
    if found.code == "sampler-crashed":
        watch = "dump_traceback_later(10, exit=True)" if failure.signature == HUNG else "enable()"
        return _CRASH.format(watch=watch, **run)
    if found.code == "not-reproducible":
        first = "run()"
        if failure.first_run is not None:  # the script is the second process
            step = -1 if request.direction == "in" else 1
            first = str([[edge[::step] for edge in edges] for edges in failure.first_run])
        parts = {"hop": found.evidence.hop, "first": first}
        return _RERUN.format(**run, **parts)
    if is_adapter and (found.code in _NOT_AN_EDGE or not failure.parts):
        return _EDGES_EXIST.format(**run)
    return _AUDIT.format(**run)


def _count(failure: Failure, alarm: Alarm, request: Request) -> str:
    case, tally, index = failure.case, alarm.tally, alarm.index
    state = case.random_state
    if case.fresh:
        batches = f"states = range({state}, {state + case.repeats * STATE_STEP}, {STATE_STEP})\n"
        batches += "batches = [new_sampler(state)(seeds.copy()) for state in states]"
    else:
        batches = f"draw = new_sampler({state})\n"
        batches += f"batches = [draw(seeds.copy()) for _ in range({case.repeats})]"
    tables = []
    for name, table in ("earlier", alarm.earlier), ("calls", alarm.table):
        if table:
            nodes = set(np.unique(table.nodes).tolist())
            tables.append(f"{name} = [positions(b, {table.hop}, {nodes}) for b in batches]")
    tables += ["rows = [row for call in calls for row in call]"] * ("in rows" in alarm.event.code)
    chance, trials = float(tally.chances[index]), int(tally.trials[index])
    fewest, most = tally.accepted(index)
    bound = most + 0.5 if tally.hits[index] > most else fewest - 0.5
    # One draw of each row is a noisier count than the script's, which takes them all.
    slack = 0.6 if alarm.kind == "stretch" else 1
    inward = request.direction == "in"
    return _COUNT.format(
        ends="neighbor, node" if inward else "node, neighbor",
        others="src" if inward else "dst",
        own="dst" if inward else "src",
        batches=batches,
        tables="\n".join(tables),
        trials=alarm.event.code,
        chance=chance,
        tolerance=slack * abs(bound / trials - chance),
    )


def _versions(modules: tuple[str, ...]) -> str:
    names = packages_distributions()
    return ", ".join(f"{names[m][0]} {version(names[m][0])}" for m in modules if m in names)
