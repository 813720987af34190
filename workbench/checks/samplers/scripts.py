"""A counterexample as a program: the sampler, then the input and the one check that fails."""

import textwrap
from collections.abc import Callable
from importlib.metadata import packages_distributions, version
from typing import Any

import numpy as np

from workbench.checks.samplers.cases import STATE_STEP, Rules
from workbench.checks.samplers.sources import plain_source, sampler_source
from workbench.checks.samplers.tallies import Alarm
from workbench.checks.samplers.trials import HUNG, Failure
from workbench.frameworks.adapters import Adapter

_NOT_AN_EDGE = ("phantom-edge", "local-ids", "reversed-edges")

_CRASH = """\
faulthandler.{watch}
draw = new_sampler({state})
for seeds in calls:
    draw(seeds)"""

_AUDIT = """\
draw = new_sampler({state})
for seeds in calls:
    batch = draw(seeds.copy())
    wb.audit(graph, batch, seeds=seeds, fanouts=fanouts, **options).raise_for_errors()"""

_EDGES_EXIST = """\
real = set(zip(src.tolist(), dst.tolist()))
draw = new_sampler({state})
for seeds in calls:
    batch = draw(seeds)
    for hop in range(len(fanouts)):
        drawn = edges(batch, seeds, hop)
        print(f"seeds {{seeds}}, hop {{hop + 1}}: {{drawn}}")
        assert set(drawn) <= real, f"not in the graph: {{set(drawn) - real}}\""""

_RERUN = """\
def run():
    draw = new_sampler({state})
    return [edges(draw(seeds.copy()), seeds, {hop}) for seeds in calls * {repeats}]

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
assert abs(np.mean(trials) - {chance:.6g}) <= {tolerance:.3g}"""

_READ_EDGES = """\
def edges(batch, seeds, hop):
    drawn = wb.as_sample(graph, batch, seeds=seeds, fanouts=fanouts, **options).hops[hop]
    return list(zip(drawn.src.tolist(), drawn.dst.tolist()))"""


def write_script(
    failure: Failure, rules: Rules, make_sampler: Callable[..., Any], pickled: Callable[[], bytes]
) -> str:
    """Return the program. All but the sampler is inside one function, where no name can clash."""
    check = _check(failure, rules, isinstance(make_sampler, Adapter))
    body, notes = [_inputs(failure, rules)], [f"{failure.finding.code}: {failure.finding.message}"]
    if isinstance(make_sampler, Adapter):
        library, weights = (
            make_sampler.library,
            "weights" if "weights" in rules.columns(failure.case) else "None",
        )
        quoted = [library.sampler, library.setup, library.edges if "edges(" in check else None]
        sampler = "\n\n\n".join(plain_source(function) for function in quoted if function)
        sampler += f"\n\n\n{library.setup.__name__}()" if library.setup else ""
        maker = f"{library.sampler.__name__}(src, dst, {weights}, num_nodes, fanouts, {rules.replace}, random_state)"
        reader = f"def edges(batch, seeds, hop):\n    return {library.edges.__name__}(batch, hop)"
        notes.append(f"Seen with {_versions(library.modules)}.")
    else:
        sampler = sampler_source(make_sampler, pickled)
        maker, reader = "make_sampler(graph, list(fanouts), random_state)", _READ_EDGES
    steps = [
        f"def new_sampler(random_state):\n    return {maker}",
        reader * ("edges(" in check),
        check,
    ]

    imports = ["import faulthandler"] * ("faulthandler" in check) + ["import numpy as np"]
    if any("graph, " in step for step in steps):
        imports.append("import workbench as wb")
        column = "".join(
            f", {name}={name}" for name in rules.columns(failure.case) if name not in ("src", "dst")
        )
        body[0] += f"\ngraph = wb.Graph.from_edges(src, dst, num_nodes=num_nodes{column})"
        body[0] += f"\noptions = {rules.options}" * any("options" in step for step in steps)
    comment = [f"# {line}" for note in notes for line in textwrap.wrap(" ".join(note.split()), 96)]
    main = "\n\n".join(filter(None, ["\n".join(imports), *body, *steps]))
    return (
        "\n".join(comment)
        + f"\n\n{sampler}\n\n\ndef reproduce():\n{textwrap.indent(main, '    ')}\n\n\n"
        'if __name__ == "__main__":\n    reproduce()\n'
    )


def _inputs(failure: Failure, rules: Rules) -> str:
    case = failure.case
    lines = [
        f'{name} = np.array({column.tolist()}, dtype="{case.id_dtype if name in ("src", "dst") else column.dtype}")'
        for name, column in rules.columns(case).items()
    ]
    calls = [list(seeds) for seeds in case.calls]
    lines.append(f"num_nodes, fanouts = {case.num_nodes}, {rules.fanouts(case)}")
    lines.append(f'calls = [np.array(seeds, dtype="{case.id_dtype}") for seeds in {calls}]')
    return "\n".join(lines)


def _check(failure: Failure, rules: Rules, is_adapter: bool) -> str:
    case, found = failure.case, failure.finding
    if failure.alarm:
        return _count(failure, failure.alarm, rules)
    if found.code == "sampler-crashed":
        watch = "dump_traceback_later(10, exit=True)" if failure.signature == HUNG else "enable()"
        return _CRASH.format(watch=watch, state=case.random_state)
    if found.code == "not-reproducible":
        first = "run()"
        if failure.first_run is not None:  # the script is the second process
            step = -1 if rules.direction == "in" else 1
            first = str([[edge[::step] for edge in edges] for edges in failure.first_run])
        parts = {"hop": found.evidence.hop, "repeats": case.repeats, "first": first}
        return _RERUN.format(state=case.random_state, **parts)
    if is_adapter and (found.code in _NOT_AN_EDGE or not failure.parts):
        return _EDGES_EXIST.format(state=case.random_state)
    return _AUDIT.format(state=case.random_state)


def _count(failure: Failure, alarm: Alarm, rules: Rules) -> str:
    case, tally, index = failure.case, alarm.tally, alarm.index
    state = case.random_state
    if case.fresh:
        batches = f"states = range({state}, {state + case.repeats * STATE_STEP}, {STATE_STEP})\n"
        batches += "batches = [new_sampler(state)(seeds.copy()) for state in states]"
    else:
        batches = f"draw = new_sampler({state})\n"
        batches += f"batches = [draw(seeds.copy()) for _ in range({case.repeats})]"
    tables = [
        f"{name} = [positions(batch, {table.hop}, {set(np.unique(table.nodes).tolist())}) for batch in batches]"
        for name, table in (("earlier", alarm.earlier), ("calls", alarm.table))
        if table
    ]
    tables += ["rows = [row for call in calls for row in call]"] * ("in rows" in alarm.event.code)
    chance, trials = float(tally.chances[index]), int(tally.trials[index])
    fewest, most = tally.accepted(index)
    bound = most + 0.5 if tally.hits[index] > most else fewest - 0.5
    # One draw of each row is a noisier count than the script's, which takes them all.
    slack = 0.6 if alarm.kind == "stretch" else 1
    inward = rules.direction == "in"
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
