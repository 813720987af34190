"""The smallest input on which a sampler was seen to fail."""

import ast
import base64
import builtins
import inspect
import math
import site
import symtable
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from html import escape
from importlib.metadata import packages_distributions, version
from types import ModuleType
from typing import Any

import numpy as np

from workbench.checks.sampler.cases import STATE_STEP, Case
from workbench.checks.sampler.libraries import Adapter
from workbench.checks.sampler.statistics import Alarm
from workbench.checks.sampler.trials import HUNG, Failure
from workbench.engine.request import WALKS, Request
from workbench.engine.samples import Sample
from workbench.findings import Report
from workbench.findings.words import listing, plural
from workbench.graph.arrays import frozen

_MOST_SHOWN = 12


class Counterexample:
    """A graph, and the calls on one sampler that show a finding. ``Workbench`` opens it.

    Attributes:
        graph: The graph. Whatever is odd about it, such as int32 ids, the failure needs.
        seeds: The seeds of the call that fails, which is the last.
        calls: The seeds of every call, in order.
        repeats: How often those calls are made, where a finding needs many draws to show.
        fanouts, random_state: As they were passed to ``make_sampler``.
        scheme, like, strategy, replace, direction, p, q, q_direction, restart: What the sampler
            was held to.
        sample: The batch that failed the audit; None for other findings, or if it is unreadable.
    """

    def __init__(self, failure: Failure, request: Request, script: str) -> None:
        case = failure.case
        self.graph = case.graph(request)
        self.calls = [frozen(np.array(seeds, dtype=case.id_dtype)) for seeds in case.calls]
        self.seeds, self.repeats = self.calls[-1], case.repeats
        self.fanouts, self.random_state = case.listed_fanouts(request), case.random_state
        self.like, self.direction = request.convention.name, request.direction
        self.strategy, self.replace = request.strategy, request.replace
        self.scheme, self.length = request.scheme, len(case.fanouts)
        self.p, self.q, self.restart = request.p, request.q, request.restart
        self.q_direction = request.q_direction
        self.sample = None
        if failure.parts:
            self.sample = Sample(self.graph, *failure.parts, Report([failure.finding]))
        self._code, self._fresh, self._script = failure.finding.code, case.fresh, script

    def script(self) -> str:
        """Return a program that fails until the fault is fixed, ready for a bug report.

        It holds the sampler's own source. For a built-in adapter it needs only the framework.
        """
        return self._script

    def _facts(self) -> dict[str, str]:
        graph = self.graph
        src, dst = (ids.tolist() for ids in graph.edges())
        edges = [f"{u}→{v}" for u, v in zip(src, dst, strict=True)]
        size = f"{plural(graph.num_nodes, 'node')}, {plural(graph.num_edges, 'edge')}"
        facts = {"graph": f"{size}, {graph.id_dtype} ids", "edges": _some(edges)}
        for name, column in ("weights", graph.weights), ("times", graph.times):
            facts[name] = "" if column is None else _some([f"{value:g}" for value in column])
        calls = [f"[{_some(seeds.tolist())}]" for seeds in self.calls]
        facts["seeds"] = ", then ".join(calls) if len(calls) < 6 else listing(calls, most=4)
        if self.repeats > 1:
            facts["seeds"] += f", {self.repeats:,} times"
        if self.repeats > 1 or len(calls) > 1:
            facts["seeds"] += ", each on a new sampler" if self._fresh else ", on one sampler"
        facts["fanouts"] = f"{self.fanouts}, like {self.like}, random state {self.random_state}"
        if self.scheme == WALKS:
            facts |= {"fanouts": "", "length": f"{self.length}, random state {self.random_state}"}
        return {name: text for name, text in facts.items() if text}

    def __repr__(self) -> str:
        lines = [f"  {name:<8} {text}" for name, text in self._facts().items()]
        return "\n".join([f"Counterexample for {self._code}", *lines])

    def _repr_html_(self) -> str:
        facts = "".join(
            f'<span style="opacity:.72">{name}</span>'
            f'<span style="font-family:monospace;font-size:12px">{escape(text)}</span>'
            for name, text in self._facts().items()
        )
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="max-width:790px;margin:10px 0;'
            "padding:8px 14px;border-radius:6px;background:rgba(128,128,128,.1);font-size:13px;"
            f'line-height:1.5"><div style="font-weight:600">Counterexample for {self._code}</div>'
            '<div style="display:grid;grid-template-columns:max-content 1fr;gap:1px 14px;'
            f'align-items:baseline;margin:4px 0">{facts}</div>'
            '<details><summary style="cursor:pointer;opacity:.72">Script for a bug report</summary>'
            '<pre style="margin:6px 0;font-size:12px;white-space:pre-wrap;background:none">'
            f"{escape(self.script())}</pre></details></div>"
        )


def _some(items: list[Any]) -> str:
    more = f", … {len(items) - _MOST_SHOWN:,} more" if len(items) > _MOST_SHOWN else ""
    return ", ".join(map(str, items[:_MOST_SHOWN])) + more


_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


class _NoSource(Exception):
    """The object cannot be told as source."""


def sampler_source(make_sampler: Callable[..., Any], pickled: Callable[[], bytes]) -> str:
    """Return code that defines ``make_sampler``."""
    writer = _Writer()
    try:
        writer.define("make_sampler", make_sampler)
    except Exception:  # the objects are the user's, and may raise anything when inspected
        lines = textwrap.wrap(base64.b64encode(pickled()).decode(), 88)
        return (
            "import base64\nimport pickle\n\n"
            "# The sampler has no source to quote, so this is a pickle of it, for Python "
            f"{sys.version_info.major}.{sys.version_info.minor}.\n"
            "# Put its definition here before you share the script.\n"
            'make_sampler = pickle.loads(base64.b64decode("""\n' + "\n".join(lines) + '\n"""))'
        )
    return "\n\n\n".join(filter(None, ["\n".join(sorted(writer.imports)), *writer.blocks]))


def plain_source(function: Callable[..., Any]) -> str:
    """Return a function's source without its annotations, so that it needs no imports for them."""
    tree = ast.parse(inspect.getsource(function))
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.AnnAssign):
            node.annotation = ast.Name("list")
    return ast.unparse(tree)


class _Writer:
    """Collects definitions, each after those that it needs. A closure's cells become globals."""

    def __init__(self) -> None:
        self.bound: dict[str, object] = {}
        self.imports: set[str] = set()
        self.blocks: list[str] = []

    def define(self, name: str, value: Any) -> None:
        if name in self.bound:
            if self.bound[name] is not value:
                raise _NoSource
            return
        self.bound[name] = value
        own_name = getattr(value, "__name__", name)
        if isinstance(value, ModuleType):
            if not _is_installed(value):
                raise _NoSource
            self.imports.add(f"import {own_name}" + f" as {name}" * (name != own_name))
        elif home := _installed_home(value):
            self.imports.add(f"from {home} import {own_name}" + f" as {name}" * (name != own_name))
        elif own_name == name and (inspect.isfunction(value) or inspect.isclass(value)):
            self.blocks.append(self._definition(value))
        else:
            self.blocks.append(f"{name} = {self._expression(value)}")

    def _expression(self, value: Any) -> str:
        if isinstance(value, partial):
            self.define("partial", partial)
            parts = [*map(self._expression, (value.func, *value.args))]
            parts += [f"{key}={self._expression(part)}" for key, part in value.keywords.items()]
            return f"partial({', '.join(parts)})"
        if inspect.isfunction(value) and value.__name__ == "<lambda>":
            return self._definition(value)
        if inspect.isfunction(value) or inspect.isclass(value):
            self.define(value.__name__, value)
            return value.__name__
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        with suppress(ValueError, SyntaxError):
            if type(copy := ast.literal_eval(repr(value))) is type(value) and copy == value:
                return repr(value)
        raise _NoSource

    def _definition(self, value: Any) -> str:
        try:
            source = (
                _lambda_source(value)
                if value.__name__ == "<lambda>"
                else textwrap.dedent(inspect.getsource(value))
            )
            table = symtable.symtable(source, "<sampler>", "exec")
        except (OSError, TypeError, SyntaxError) as error:
            raise _NoSource from error
        scope = _scope(inspect.unwrap(value))
        for name in dict.fromkeys(_global_names(table)):
            if name in scope:
                self.define(name, scope[name])
            elif name != value.__name__ and not hasattr(builtins, name):
                raise _NoSource  # such as a default that was a local of the enclosing function
        return source.rstrip()


def _lambda_source(function: Any) -> str:
    text = "".join(inspect.findsource(function)[0])
    code = function.__code__
    found = [
        node
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Lambda)
        and node.lineno == code.co_firstlineno
        and tuple(arg.arg for arg in node.args.args) == code.co_varnames[: code.co_argcount]
    ]
    if len(found) != 1:
        raise _NoSource
    return ast.unparse(found[0])


def _scope(value: Any) -> dict[str, Any]:
    """Return the names that a function, or the methods of a class, can see."""
    if inspect.isclass(value):
        scope = dict(vars(sys.modules.get(value.__module__, builtins)))
        for method in filter(inspect.isfunction, vars(value).values()):
            scope |= inspect.getclosurevars(method).nonlocals
        return scope
    return value.__globals__ | dict(inspect.getclosurevars(value).nonlocals)


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced())
    for child in table.get_children():
        yield from _global_names(child)


def _is_installed(module: ModuleType | None) -> bool:
    name, file = getattr(module, "__name__", "__main__"), getattr(module, "__file__", None)
    if name.partition(".")[0] in ("workbench", *sys.builtin_module_names):
        return True
    return name != "__main__" and bool(file) and str(file).startswith(_INSTALLED)


def _installed_home(value: Any) -> str | None:
    """Return the outermost installed module that offers an object under its own name."""
    parts = str(getattr(value, "__module__", "")).split(".")
    for name in (".".join(parts[: depth + 1]) for depth in range(len(parts))):
        module = sys.modules.get(name)
        if _is_installed(module) and getattr(module, getattr(value, "__name__", ""), None) is value:
            return name
    return None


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
