"""``audit_model``."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from workbench._progress import meter
from workbench.checks.batch.audit import unread
from workbench.checks.batch.table import MISREADINGS
from workbench.checks.loaders.entry import loader_crash
from workbench.checks.loaders.following import Follower
from workbench.checks.loaders.ledger import Ledger
from workbench.checks.loaders.reference import require_iterable, training_loader
from workbench.checks.models.border import check_border, draw_pair
from workbench.checks.models.caches import check_memory, make_ready
from workbench.checks.models.depth import Depth, MixesRowsError, find_depth
from workbench.checks.models.hops import check_hops, hops_behind_crash, require_hops
from workbench.checks.models.labels import LOSS_LABELS, LOSS_ROWS, LossAudit, loss_subject
from workbench.checks.models.losses import LossError, run_loss
from workbench.checks.models.model import read_model, require_function
from workbench.checks.models.noise import Flips, calibrate, random_in_eval
from workbench.checks.models.outputs import Outputs, percent, read_outputs
from workbench.checks.models.probing import ModelError, Probe, Prober, UntestableError, probing
from workbench.checks.models.task import settle_task
from workbench.checks.models.verdict import ModelVerdict, explained, headline
from workbench.engine.parsing import read_node_sets
from workbench.findings import Report, WorkbenchError
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.randomness import read_whole

BATCHES = 10
HOPS, BORDER, MEMORY = "the hops", "dependence on the batch", "memory of a batch"
NOISE, MODEL = "noise between draws", "the model"
_SUBJECTS = {HOPS: "the model's hops", BORDER: "its outputs"}


def audit_model(
    model: Any,
    loader: Any,
    *,
    forward: Callable[[Any, Any], Any] | None = None,
    loss: Callable[[Any, Any], Any] | None = None,
    held_out_nodes: Any = None,
    batches: int | None = None,
    graph: Any = None,
) -> Report:
    """Check a model against its loader, by experiments on a copy of it in eval mode.

    It finds too few or unused hops, outputs that depend on the batch, a cached graph and, given
    ``loss``, a loss on the wrong rows or labels. The batches are audited too. Nothing is raised.

    Args:
        model: A torch module, or a function of a batch.
        loader: As for ``audit_loader``.
        forward: ``forward(model, batch)`` returns one row for each seed or node, or one score for
            each link. Left out, the model is given what the names of its parameters ask for.
        loss: ``loss(output, batch)`` returns a scalar.
        held_out_nodes: Nodes whose labels the loss must not use. Left out, those in the graph's
            validation and test masks.
        batches: How many of the loader's own batches to run. Left out, up to 10.
        graph: The graph, for a loader that does not say which it draws from.

    >>> from workbench import Pipeline, example
    >>> loader = Pipeline.from_seeds(range(6)).batch(3).sample(example(), [2, 2])
    >>> audit_model(lambda batch: batch.seeds * 0.5, loader).ok
    True
    """
    ledger, verdict = Ledger(), ModelVerdict()
    try:
        count = BATCHES if batches is None else read_whole(batches, "batches", least=1)
        require_function(forward=forward, loss=loss)
        original = read_model(model, must_be_callable=forward is None)
        require_iterable(loader := training_loader(loader))
        follower = Follower(loader, graph, {}, ledger)
        if follower.is_refused or (reference := follower.reference) is None:
            return unread(WorkbenchError(ledger.report))
        held_out = {}
        if held_out_nodes is not None and reference.graph:
            held_out = read_node_sets(reference.graph, held_out_nodes, "held_out_nodes")
        with (
            probing(original, loader, reference, forward) as prober,
            meter("Auditing the model", count + 3, "step") as advance,
        ):
            for done, _ in enumerate(
                Experiments(prober, follower, verdict, loss, held_out).run(count)
            ):
                advance(done + 1)
    except WorkbenchError as error:
        said = {found.code for found in ledger.findings if found.severity == "error"}
        ledger.add(found for found in error.report if found.code not in said & {*MISREADINGS})
        verdict.unchecked = {MODEL: "the input could not be read"}
    except Exception as error:
        ledger.add([loader_crash(error)])
        verdict.unchecked = {"the rest of the model": "the loader failed"}
    ledger.model = verdict.report(_SUBJECTS | loss_subject(verdict))
    return ledger.report


@dataclass(eq=False)
class Experiments:
    prober: Prober
    follower: Follower
    verdict: ModelVerdict
    loss: Callable[[Any, Any], Any] | None
    held_out: Mapping[str, Array]
    flips: Flips | None = None

    def run(self, count: int) -> Iterator[None]:
        """Yield after each step, for the progress bar."""
        prober, verdict = self.prober, self.verdict
        losses = LossAudit(prober.reference, self.held_out, verdict)
        verdict.unchecked[MODEL] = "the loader gave no batch"
        verdict.unchecked[MEMORY] = "the loader has only one batch"
        verdict.unchecked[LOSS_ROWS if self.loss else "the loss"] = "pass loss="
        first = None
        for probe, items in self._own_batches(count):
            try:
                if first is None:
                    self._start(first := probe, items)
                elif items is None and MEMORY not in verdict.checked:
                    self._memory(first, probe)
                self._noise(probe, items)
            except ModelError as error:
                return self._crashed(error, probe)
            self._loss(probe, losses)
            yield
        depth, mixes = self._hops()
        yield
        self._border(depth, mixes)
        if self.flips and (found := self.flips.finding()):
            verdict.add(found)
        if prober.tolerance.is_coarse:
            changes = f"changes under {percent(prober.tolerance.share)} of the largest output"
            verdict.unchecked[changes] = "the model's own rounding or noise may cause those"
        yield

    def _own_batches(self, count: int) -> Iterator[tuple[Probe, Array | None]]:
        prober, follower = self.prober, self.follower
        if prober.can_redraw:
            for items in prober.item_batches(count):
                batch = prober.drawer.submit(prober.redraw.draw, items, None).result()
                follower.look_at(batch)
                yield prober.probe_of(batch, items), items
            return
        plan = follower.plan
        source = plan.stand_in if plan and plan.stand_in is not None else follower.loader
        for batch in islice(follower.follow(source), count):
            yield prober.probe_of(batch), None

    @contextmanager
    def _trying(self, *topics: str) -> Iterator[None]:
        """An experiment that cannot be made leaves its topic unchecked."""
        why = ""
        try:
            yield
        except UntestableError as error:
            why = str(error)
        except ModelError as error:
            assert error.__cause__
            why = (
                f"on a batch drawn for the test, the model raised {headline(error.__cause__):.120}"
            )
        except WorkbenchError as error:
            why = error.report[0].message.rstrip(".")
        except Exception as error:
            why = f"the experiment failed with {headline(error):.120}"
        self.verdict.unchecked |= dict.fromkeys(topics if why else (), why)

    def _start(self, probe: Probe, items: Array | None) -> None:
        prober = self.prober
        make_ready(prober, probe)
        read_outputs(prober.call(probe)[0], probe.sample, probe.ends)  # to refuse what does not fit
        del self.verdict.unchecked[MODEL]
        self.follower.ledger.accepted.add("features")
        prober.measure_width(probe)
        with suppress(UntestableError):
            if error := calibrate(prober, probe):
                self.verdict.add(random_in_eval(error), probe.sample)
        if items is not None:
            size = min(len(items), max(len(prober.items) // 2, 1))
            self._memory(prober.draw(prober.items[-size:]), prober.draw(items[: max(size - 1, 1)]))

    def _memory(self, first: Probe, second: Probe) -> None:
        with self._trying(MEMORY):
            if first.sample.request.scheme == "events":
                raise UntestableError("a model of events is meant to remember")
            if found := check_memory(self.prober, first, second):
                self.verdict.add(found, second.sample)
            else:
                self.prober.require_quiet()
            self.verdict.checked[MEMORY] = "whether the model remembers a batch"

    def _noise(self, probe: Probe, items: Array | None) -> None:
        prober = self.prober
        values = read_outputs(prober.call(probe)[0], probe.sample, probe.ends)
        output = Outputs(values, prober.tolerance, partial(prober.values, probe))
        with self._trying(NOISE):
            prober.require_repeatable()
            if items is None:
                raise UntestableError("this loader cannot be made to draw its seeds again")
            self.flips = self.flips or Flips(settle_task(prober, probe))
            if not self.flips.task.has_classes:
                raise UntestableError("the outputs are not the classes of the graph's labels")
            self.flips.add(output, prober.outputs(prober.draw(items)))
            self.verdict.checked[NOISE] = f"two draws of {plural(self.flips.seeds, 'seed')}"

    def _loss(self, probe: Probe, losses: LossAudit) -> None:
        if self.loss is None:
            return
        with self._trying(LOSS_ROWS, LOSS_LABELS):
            try:
                losses.add(run_loss(self.prober, probe, self.loss))
            except LossError as error:
                assert error.__cause__
                for found in explained(error.__cause__, "The loss"):
                    self.verdict.add(found, probe.sample)
                self.loss = None
                raise UntestableError("it raised an error") from None
            self.follower.ledger.accepted.add("labels")

    def _crashed(self, error: ModelError, probe: Probe) -> None:
        assert error.__cause__
        cause = None
        with suppress(Exception):
            require_hops(self.prober)
            cause = hops_behind_crash(self.prober, error.__cause__)
        for found in [cause] if cause else explained(error.__cause__):
            self.verdict.add(found, probe.sample)
        self.verdict.unchecked = {"the rest of the model": "it raised an error"}

    def _hops(self) -> tuple[Depth | None, MixesRowsError | None]:
        """Return how far the model reads, or how it mixes rows that no edge leads from."""
        depth, mixes = None, None
        with self._trying(HOPS):
            require_hops(self.prober)
            try:
                depth = find_depth(self.prober)
            except MixesRowsError as error:
                mixes = error
                raise
            if found := check_hops(self.prober, depth):
                self.verdict.add(found, depth.probe.sample)
            reads = f"{'' if depth.is_exact else 'at least '}{plural(depth.hops, 'hop')}"
            self.verdict.checked[HOPS] = f"the model reads the features of {reads}"
        return depth, mixes

    def _border(self, depth: Depth | None, mixes: MixesRowsError | None) -> None:
        prober, verdict = self.prober, self.verdict
        with self._trying(BORDER):
            require_hops(prober)
            prober.require_repeatable()
            deep = self._border_depth(depth)
            pair = draw_pair(prober, deep)
            left_out = len(prober.neighborhoods.left_out)
            is_known = depth is not None and depth.is_exact
            if found := check_border(prober, pair, deep, mixes=mixes, knows_hops=is_known):
                verdict.add(found, pair.alone.sample)
            seeds = plural(len(pair.items), "seed")
            verdict.checked[BORDER] = f"{seeds} with every neighbor, alone and in a larger batch"
            if left_out:
                why = f"their neighborhoods of {plural(deep, 'hop')} are too large"
                verdict.unchecked[f"{BORDER} for {left_out:,} of the seeds tried"] = why

    def _border_depth(self, depth: Depth | None) -> int:
        """Too few hops are a fault of their own, and hops past those that matter only cost time."""
        drawn = self.prober.hops
        if depth is None:
            return max(drawn, 1)
        if self.prober.redraw.is_layered:
            codes = {found.code for found in self.verdict.findings.values()}
            return max(depth.hops, 1) if codes & {"too-few-hops", "unused-hops"} else drawn
        if depth.hops > drawn and not depth.is_exact:
            raise UntestableError("it is not known how many hops would hold all that it reads")
        return max(depth.hops, min(drawn, depth.hops + 2), 1)
