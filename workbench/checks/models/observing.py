"""Follow a batch into the training step, by hooks that are there only during an audited step."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.checks.loaders.following import Follower
from workbench.checks.models.calling import inputs_of, leaves
from workbench.checks.models.features import judge_features
from workbench.checks.models.labels import LOSS_ROWS, Backward, LossAudit, loss_subject
from workbench.checks.models.model import Arguments, Model
from workbench.checks.models.outputs import has_node_rows, main_part
from workbench.checks.models.tolerance import rounding_of
from workbench.checks.models.verdict import ModelVerdict, headline
from workbench.engine.samples import Sample
from workbench.findings import Report
from workbench.job.batch.tensors import as_matrix, has_numeric_rows

PATIENCE = 3
"""For so many later batches, an audited one waits for its call and its gradient."""
INPUTS, MODEL = "the model's features", "the model"
_NO_CALL = "no call was seen: call model(...) and not model.forward(...), on the module given"


@dataclass(eq=False)
class AuditedStep:
    """What has been seen of one audited batch."""

    batch: Any
    sample: Sample
    age: int = 0
    was_called: bool = False
    calls: list[tuple[Arguments, Any]] = field(default_factory=list)
    gradients: list[tuple[str, Any, Any]] = field(default_factory=list)
    """Each is a node type, the output and its gradient."""
    awaits_gradient: bool = False

    def gave(self, arguments: Arguments) -> bool:
        """Whether the model was passed this very batch, or a part of it."""
        parts = [self.batch, *(part for _, part in leaves([self.batch, inputs_of(self.batch)]))]
        own = {id(part) for part in parts if not isinstance(part, int | float | str | None)}
        return any(id(part) in own for _, part in leaves(arguments))

    def fits(self, arguments: Arguments) -> bool:
        """Whether some argument has a row for each node, as after a move to another device."""
        sizes = {len(table.ids) for table in self.sample.batch.nodes.values()} - {0}
        given = [part for _, part in leaves(arguments)]
        given += [x for part in given for _, x in leaves(inputs_of(part).get("x"))]
        return any(has_numeric_rows(part) and len(part) in sizes for part in given)


class ModelWatch:
    def __init__(self, model: Model, follower: Follower) -> None:
        self.model, self.follower, self.verdict = model, follower, ModelVerdict()
        self.steps: list[AuditedStep] = []
        self._losses: LossAudit | None = None
        self._remove: Callable[[], None] | None = None
        self._is_in_step: bool | None = None
        """Whether the loop uses each batch before it asks for the next."""
        self.verdict.unchecked[MODEL] = "no batch has been audited"
        self.model.observe(self._called)()  # refuses a model that has no hooks

    def begin(self, batch: Any, sample: Sample | None) -> None:
        """A batch is about to be yielded. It has a ``sample`` if it was audited."""
        if self._is_in_step is None and self.steps:
            self._is_in_step = self.steps[0].was_called
        self.analyse()
        for step in self.steps:
            step.age += 1
        self.steps = [
            step
            for step in self.steps
            if step.age <= PATIENCE and (step.awaits_gradient or not step.was_called)
        ]
        if sample is not None:
            self.steps.append(AuditedStep(batch, sample))
            if not self.verdict.checked:
                self.verdict.unchecked[MODEL] = _NO_CALL
        self._hook(any(not step.was_called for step in self.steps))

    def end(self) -> None:
        self._hook(False)
        self.analyse()
        self.steps = [step for step in self.steps if step.awaits_gradient][-1:]

    def _hook(self, is_needed: bool) -> None:
        if is_needed and not self._remove:
            self._remove = self.model.observe(self._called)
        elif self._remove and not is_needed:
            self._remove()
            self._remove = None

    def _called(self, arguments: Arguments, output: Any) -> None:
        try:
            if step := self._step_of(arguments):
                self._note_call(step, arguments, output)
        except Exception as error:  # a failure of ours must not end someone's training
            self.verdict.unchecked[MODEL] = f"the workbench failed with {headline(error):.120}"

    def _step_of(self, arguments: Arguments) -> AuditedStep | None:
        if not self._remove:
            return None
        if step := next((step for step in self.steps[::-1] if step.gave(arguments)), None):
            return step
        last = self.steps[-1] if self.steps else None
        if last and last.age == 0 and self._is_in_step is not False and last.fits(arguments):
            return last
        if self.verdict.unchecked.get(MODEL) == _NO_CALL:
            self.verdict.unchecked[MODEL] = "its calls could not be matched to a batch"
        return None

    def _note_call(self, step: AuditedStep, arguments: Arguments, output: Any) -> None:
        step.was_called = True
        step.calls.append((arguments, output))
        self.follower.ledger.accepted.add("features")
        unchecked, sample = self.verdict.unchecked, step.sample
        unchecked.pop(MODEL, None)
        if sample.request.targets:
            unchecked["the loss"] = "it is a loss on links"
            return
        tables = sample.batch.nodes
        for node_type in [t for t in tables if tables[t].num_seeds] or [*tables]:
            main = main_part(output, node_type)
            is_whole = (
                has_numeric_rows(main) and len(main) == sample.graph.node_sets[node_type].count
            )
            if not has_node_rows(main, sample, node_type):
                why = (
                    "for each node of the graph" if is_whole else "that fit neither seeds nor nodes"
                )
                unchecked[LOSS_ROWS] = f"the model returns rows {why}"
                continue

            def receive(values: Any, gradient: Any, node_type: str = node_type) -> None:
                step.gradients.append((node_type, values, gradient))
                step.awaits_gradient = False

            step.awaits_gradient |= self.model.observe_gradient(main, receive)
            unchecked.setdefault(LOSS_ROWS, "no gradient reached the model's output")

    def analyse(self) -> None:
        """Judge what the hooks have put aside."""
        try:
            for step in self.steps:
                calls, gradients, step.calls, step.gradients = step.calls, step.gradients, [], []
                self._judge_features(step, calls)
                self._judge_gradients(step, gradients)
        except Exception as error:
            self.verdict.unchecked[MODEL] = f"the workbench failed with {headline(error):.120}"
        self.follower.ledger.model = self.report

    def _judge_features(self, step: AuditedStep, calls: list[tuple[Arguments, Any]]) -> None:
        """A contrastive loss shuffles features on purpose, beside a call with the right ones."""
        if not calls or not (reference := self.follower.reference):
            return
        tensors = [
            tensor
            for call in calls
            for tensor in judge_features(step.sample, reference.stored, step.batch, *call)
        ]
        wrong = {t: d for t in tensors for d in t.findings if d.code == "misaligned-data"}
        right = {tensor.name for tensor in tensors if tensor not in wrong}
        for tensor, found in wrong.items():
            if tensor.name not in right:
                message = f"In the model's input, {found.message}"
                self.verdict.add(
                    replace(found, message=message), step.sample, tensor.excerpt, name=tensor.name
                )
        if any(not tensor.not_compared for tensor in tensors):
            self.verdict.checked[INPUTS] = "the features that the model was given"
        else:
            why = tensors[0].not_compared if tensors else "no argument has the shape of the graph's"
            self.verdict.unchecked[INPUTS] = why

    def _judge_gradients(self, step: AuditedStep, gradients: list[tuple[str, Any, Any]]) -> None:
        if not gradients or not (reference := self.follower.reference):
            return
        self.follower.ledger.accepted.add("labels")
        if self._losses is None:
            self._losses = LossAudit(reference, step.sample.request.held_out_nodes, self.verdict)
        for node_type, values, gradient in gradients:
            outputs = None if values is None else as_matrix(values)
            precision = rounding_of(gradient)
            self._losses.add(
                Backward(step.sample, node_type, outputs, as_matrix(gradient), precision)
            )

    @property
    def report(self) -> Report:
        report = self.verdict.report({INPUTS: "the model's inputs", **loss_subject(self.verdict)})
        if MODEL not in report.unchecked:
            if LOSS_ROWS in report.unchecked and self._losses is None:
                report.unchecked["the model's loss"] = report.unchecked.pop(LOSS_ROWS)
            report.unchecked["the hops that the model reads"] = "wb.audit_model tries those"
        return report

    @property
    def saw_no_call(self) -> bool:
        return self.verdict.unchecked.get(MODEL) == _NO_CALL
