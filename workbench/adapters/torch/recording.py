"""Show the recording each of torch's operators, through a dispatch mode. Tensors stay plain."""

import sys
import threading
import traceback
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from itertools import islice
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from workbench.adapters.torch.flows import after_write, flows_into
from workbench.adapters.torch.model import copy_module, eagerly, moved
from workbench.adapters.torch.operators import rule_for
from workbench.adapters.torch.operators.bounds import fail_as_on_the_cpu
from workbench.adapters.torch.operators.call import Call, Rule
from workbench.adapters.torch.values import is_distributed
from workbench.findings.report import headline
from workbench.graph.ids import as_array
from workbench.job.batch.reading import NO_IDS
from workbench.job.batch.tensors import as_lookup, as_matrix, leaves
from workbench.job.borrowing import RandomState, replaced
from workbench.job.flows import LabelsShown
from workbench.job.recording import Kernels, Recording
from workbench.job.rows import NO_TRAITS, RAW, Axis, Label, Lost, Owners, Trait, written
from workbench.job.scores import Score
from workbench.registry import is_a, parts
from workbench.usercode.program import user_line, user_lines

MOST_OPERATORS = 200_000
"""A step that is never ended, as in a notebook, is followed through so many operators."""
_RANDOM_LAYERS = ("bernoulli", "native_dropout")
_IN_COMPILED_CODE = "compiled code is followed only in a module that takes plain tensors"


class _Operator(NamedTuple):
    name: str
    rule: Rule
    names: Sequence[str]
    defaults: Mapping[str, Any]
    writes: bool
    is_random: bool
    is_composite: bool
    """It is made of others. Only in inference mode does torch show it whole."""


class TorchRecording(Recording):
    def __init__(self) -> None:
        super().__init__()
        self.torch = sys.modules["torch"]
        self._unmade = self.torch.nn.parameter.UninitializedTensorMixin
        self._mode = _mode_class()(self)
        self._undo: ExitStack | None = None
        self._thread = self._left = 0
        self._is_pushed = self._is_in_operator = False
        self._updates: Counter[int] = Counter()
        """How often each weight was written. A GPU's optimizers leave its version as it is."""
        self._awaiting: list[tuple[Any, Score, Any, int]] = []
        self._compiled_in: FrameType | None = None
        self._from_compiled: list[tuple[Any, Label]] | None = None
        """The shapes and labels of what compiled code has returned in this step, if any ran."""
        self._shadow: set[int] | None = None
        self._trained_modules: list[Any] = []

    @classmethod
    def is_available(cls) -> bool:
        return "torch" in sys.modules

    def is_tensor(self, value: Any) -> bool:
        kind = type(value)
        return issubclass(kind, self.torch.Tensor) and not issubclass(kind, self._unmade)

    def is_dense(self, value: Any) -> bool:
        return self.is_tensor(value) and value.layout == self.torch.strided and not value.is_meta

    # Turning it on and off

    def start(self) -> None:
        self._left, self._from_compiled, self._compiled_in = MOST_OPERATORS, None, None
        if self._undo is None:
            self._undo, self._thread = ExitStack(), threading.get_ident()
            self._step_aside_for_compiled_code(self._undo)
            hooks = [hook for kernels in parts(Kernels) for hook in kernels.hooks(self)]
            hooks += [(self.torch.Tensor, name, self.left) for name in ("numpy", "tolist")]
            if scatter := sys.modules.get("torch_scatter.scatter"):
                hooks += [(scatter, f"scatter_{name}", self._scattered) for name in ("min", "max")]
            for owner, name, hook in hooks:
                self._undo.enter_context(replaced(owner, name, partial(self._hooked, hook)))
            self.scores.usage.is_shared_out |= is_distributed()
        self._push()

    def stop(self) -> None:
        self._pop()
        if undo := self._undo:
            self._undo = None
            undo.close()
        self._awaiting = []
        super().stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_pushed = self._is_pushed
        self._pop()
        try:
            yield
        finally:
            if was_pushed and self._undo:
                self._push()

    def _push(self) -> None:
        if not self._is_pushed:
            self._mode.__enter__()
            self._is_pushed = True

    def _pop(self) -> None:
        """The user's own modes may lie on top of ours. From within an operator, or from another
        thread, ours cannot be reached; it then stays, and passes everything on.
        """
        dispatch = self.torch.utils._python_dispatch
        stack = dispatch._get_current_dispatch_mode_stack() if self._is_pushed else []
        if self._mode in stack:
            later = [dispatch._pop_mode() for _ in stack[stack.index(self._mode) + 1 :]]
            self._mode.__exit__(None, None, None)
            self._is_pushed = False
            for mode in later[::-1]:
                dispatch._push_mode(mode)

    def _hooked(self, hook: Callable[..., Any], function: Any) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            is_users = self._is_pushed and not self._is_in_operator
            if is_users and self._is_following() and threading.get_ident() == self._thread:
                with self.paused(), self._never_failing(function.__name__):
                    hook(result, *args, **kwargs)
            return result

        return call

    def _is_following(self) -> bool:
        """The backward pass, with whatever it computes again, is not the user's lines."""
        if not (self.steps and self._left > 0):
            return False
        if self.torch._C._current_graph_task_id() == -1:
            return True
        self.steps[-1].had_backward = True
        return False

    @contextmanager
    def _never_failing(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not str(error).startswith("CUDA error"):  # a kernel of the job's, which will end it
                self.failed(f"at {name} with {headline(error):.120}")

    # Each operator

    def dispatch(self, func: Any, args: Any, kwargs: Any) -> Any:
        if not self._is_following() or (args and isinstance(args[0], self._unmade)):
            return func(*args, **kwargs)
        self._left -= 1
        operator = _read_operator(func)
        if operator.is_composite:
            with self._mode:
                return func._op_dk(
                    self.torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs
                )
        self._is_in_operator = True
        try:
            return self._follow(operator, func, args, kwargs)
        finally:
            self._is_in_operator = False

    def _follow(self, operator: _Operator, func: Any, args: Any, kwargs: Any) -> Any:
        call = None
        with self._never_failing(operator.name):
            self._hook_gradients()
            named = dict(zip(operator.names, args, strict=False))
            call = Call(self, operator.name, {**named, **kwargs, **_rest(operator, named, kwargs)})
            self.transcripts.before(call.tensors)
        if self._shadow is not None and operator.writes and _storage(args[0]) not in self._shadow:
            raise RuntimeError("it would write into one of the user's tensors")
        try:
            if call is not None:
                fail_as_on_the_cpu(call, func, args, kwargs)
            result = func(*args, **kwargs)
        except Exception:
            if call is not None:
                with suppress(Exception):  # a lookup that fails is still held to its table
                    operator.rule(call)
            raise
        if call is not None:
            call.result = result
            with self._never_failing(operator.name):
                self._label_results(operator, call)
            self.transcripts.after(self.tensors_in([result]))
        return result

    def _label_results(self, operator: _Operator, call: Call) -> None:
        targets = self.tensors_in(islice(call.args.values(), operator.writes))
        if weights := [id(t) for t in targets if isinstance(t, self.torch.nn.Parameter)]:
            self._updates.update(weights)
            return
        if not (results := self.tensors_in([call.result])):
            if call.name == "_local_scalar_dense" and call[call.first].points_into:
                self.left(None, call.first)
            return
        for result in results:  # so that a rule that fails leaves no old label
            self.put(result, Label((None,) * result.ndim))
            if self._shadow is not None and _storage(result) not in map(_storage, call.tensors):
                self._shadow.add(_storage(result))
        labels = operator.rule(call)
        labels = [labels] if isinstance(labels, Label) else labels
        more = self._mode_traits(call) | (Trait.CHANCE if operator.is_random else NO_TRAITS)
        for result, label in zip(results, labels, strict=False):
            if len(label.axes) == result.ndim:
                flows = flows_into(call, result, label)
                self.put(result, label._replace(traits=label.traits | more, flows=flows))
        if call.name == "argmax" or any(call[t].traits & Trait.LABELS for t in call.tensors):
            self.steps[-1].predicts = True
        if call.scores and not results[0].ndim and results[0].is_floating_point():
            is_nan = bool(results[0].isnan())
            for score in call.scores:
                score.is_nan = is_nan
        if operator.writes:
            self._wrote(results[0], call)

    def _wrote(self, tensor: Any, call: Call) -> None:
        """A write changes every tensor that shares the memory. Changed positions point nowhere."""
        if tensor.layout != self.torch.strided or call.before != tensor.shape:
            return
        moves = call.name == "copy" or "index" in call.name or "scatter" in call.name
        if moves or call.name in ("fill", "zero") or not tensor.is_floating_point():
            storage = _storage(tensor)
            others = [t for t, _ in self.labelled() if t is not tensor and _storage(t) == storage]
        else:
            others = [] if tensor._base is None else [tensor._base]
        label, is_constant = self.label_of(tensor), not any(t.ndim for t in call.tensors[1:])
        for other in others:
            old = self.label_of(other)
            raw = old.traits if is_constant else old.traits & label.traits
            traits = (old.traits | label.traits) & ~RAW | raw & RAW
            axes: list[Axis] = [*map(old.rows, range(other.ndim))]
            if moves and axes and not is_constant:
                axes = [_written_rows(other, old, tensor, label), *[None] * (other.ndim - 1)]
            flows = after_write(old, call[call.first], label)
            self.put(other, Label(tuple(axes), None, traits, label.lost or old.lost, (), flows))

    def _scattered(
        self, results: Any, src: Any, index: Any, dim: int = -1, *_: Any, **__: Any
    ) -> None:
        """torch-scatter's kernels are unseen. On a GPU, PyG takes its minimum and maximum."""
        aten = self.torch.ops.aten
        args = {"self": results[0], "dim": dim, "index": index, "src": src}
        operator = _read_operator((aten.index_add if index.ndim == 1 else aten.scatter_add).default)
        call = Call(self, operator.name, args)
        call.result = results[0]
        self._label_results(operator, call)

    def left(self, _: Any, tensor: Any, *__: Any, **___: Any) -> None:
        if label := self.known(tensor):
            self.transcripts.before([tensor])
            self.scores.left(label, tensor.shape, has_gradients=self.torch.is_grad_enabled())
            self.transcripts.after([])

    def tensors_in(self, values: Iterable[Any]) -> list[Any]:
        found, kind = [], self.torch.Tensor
        for value in values:
            if isinstance(value, kind):
                found.append(value)
            elif isinstance(value, list | tuple):
                found += [part for part in value if isinstance(part, kind)]
        return found

    def label_of(self, tensor: Any) -> Label:
        if (label := self.known(tensor)) is None:
            self.put(tensor, label := self._from_outside(tensor))
        if (
            tensor.requires_grad
            and label.traits & (RAW | Trait.UNTRAINED | Trait.OUTPUT) != Trait.OUTPUT
        ):
            # It may have been made with gradients off, as in a checkpoint.
            return label._replace(traits=label.traits & ~(RAW | Trait.UNTRAINED) | Trait.OUTPUT)
        return label

    def _from_outside(self, tensor: Any) -> Label:
        """Label a tensor that no recorded operator has made."""
        is_weight, rest = isinstance(tensor, self.torch.nn.Parameter), (None,) * (tensor.ndim - 1)
        if self._from_compiled is not None and not is_weight:
            fitting = [
                label
                for shape, label in self._from_compiled
                if shape == (tensor.shape, tensor.dtype)
            ]
            if len(fitting) == 1:
                return fitting[0]
            if tensor.grad_fn is not None:
                return Label((None,) * tensor.ndim, lost=Lost(_IN_COMPILED_CODE, user_line()))
        traits = Trait.OUTPUT if is_weight else NO_TRAITS
        if (
            not tensor.ndim
            or (rows := self.table_rows(tensor.shape[0], is_weight=is_weight)) is None
        ):
            return Label((None,) * tensor.ndim, None, traits)
        column: Any = None
        if not is_weight and self.is_dense(tensor):
            known = self.graph_labels.items()
            if column := next((n for (t, n), y in known if self._are_equal(tensor, t, y)), None):
                traits = Trait.LABELS
            elif tensor.numel() == len(rows):
                traits = Trait.MASK if tensor.dtype == self.torch.bool else Trait.TABLE
                may_be_labels = traits == Trait.TABLE and not (known or self.steps[-1].link_sets)
                column = id(tensor) if may_be_labels and rows.space.noun == "node" else None
        if column is None:
            return Label((rows, *rest), None, traits)
        shown = LabelsShown(
            self.steps[-1], column, rows.space, self.label_columns.shown(tensor, rows)
        )
        return Label((rows, *rest), None, traits, flows=(shown,))

    def _are_equal(self, tensor: Any, node_type: str, labels: Any) -> bool:
        """Of labels that a loader lists, only its seeds' are known."""
        lookup, seeds = as_lookup(labels), self.steps[-1].seeds.get(node_type, NO_IDS)
        if lookup.length != len(tensor):
            return False
        spread = np.arange(0, len(tensor), len(tensor) // 4096 + 1)
        some = spread if self.is_tensor(labels) else seeds
        theirs = as_matrix(lookup.read(some)).astype(float)
        if not len(some) or theirs.shape[1] != tensor[0].numel():
            return False
        return np.array_equal(as_matrix(as_lookup(tensor).read(some)), theirs, equal_nan=True)

    # The loss, and the mode that layers are in

    def await_gradient(self, score: Score, call: Call, output: Any, axis: int) -> bool:
        """Return whether the score is a loss. If it is not, it is an evaluation."""
        result = self.tensors_in([call.result])[0]
        has_gradients = self.torch.is_grad_enabled()
        if not (has_gradients and output.requires_grad and result.is_floating_point()):
            self.scores.evaluated(score, call.traits, has_gradients=has_gradients)
            return False
        score.step.has_loss = True
        score.is_in_eval_mode = not call.traits & Trait.TRAINING_MODE
        self._awaiting.append((weakref.ref(result), score, output.shape, axis))
        return True

    def _hook_gradients(self) -> None:
        """An operator's result joins autograd's graph only after we have seen it."""
        awaiting, self._awaiting = self._awaiting, []
        for reference, score, shape, axis in awaiting:
            if (node := getattr(reference(), "grad_fn", None)) is not None:
                nodes = _graph_of(node)
                leaves = [
                    n for n in nodes if hasattr(n, "variable") and self._is_weight(n.variable)
                ]
                score.hides_weights = any("Checkpoint" in one.name() for one in nodes)
                node.register_hook(partial(self._receive, score, shape, axis, leaves))
            elif reference() is not None:
                self._awaiting.append((reference, score, shape, axis))

    def _is_weight(self, leaf: Any) -> bool:
        """An input or its perturbation is none, and nor is one number, such as a temperature."""
        lengths = [len(rows) for step in self.steps for rows in step.nodes.values()]
        is_input = leaf.ndim and len(leaf) in lengths
        return leaf.numel() > 1 and (isinstance(leaf, self.torch.nn.Parameter) or not is_input)

    def _receive(
        self, score: Score, shape: Any, axis: int, leaves: Sequence[Any], gradients: Any, _: Any
    ) -> None:
        """This is the gradient through the one operator, so a regularizer does not show in it."""
        with self._never_failing("the loss's gradient"):
            weights = [leaf.variable for leaf in leaves if _gets_gradient(leaf)]
            own = [g for g in gradients if g is not None and g.shape == shape]
            if not own or not (weights or score.hides_weights):
                return
            cells = own[0].detach().movedim(axis, 0).unsqueeze(-1).flatten(1)
            is_finite = cells.isfinite()
            used = as_array(((cells != 0) & is_finite).any(dim=1))
            count = partial(self.scores.trained, score, used, is_finite=bool(is_finite.all()))
            modules = [one for ref in self._trained_modules if (one := ref()) is not None]
            off = {id(w) for module in modules if not module.training for w in module.parameters()}
            if score.is_in_eval_mode and not score.is_input and off & {*map(id, weights)}:
                before = [(weakref.ref(w), self._state(w), id(w) in off) for w in weights]
                score.step.at_its_end.append(partial(self._after_eval_mode, score, before, count))
            else:
                count()

    def _state(self, weight: Any) -> tuple[int, int]:
        return weight._version, self._updates[id(weight)]

    def _after_eval_mode(
        self, score: Score, before: Sequence[Any], count: Callable[[], None]
    ) -> None:
        """A module that once trained with dropout or batch statistics had them off. It was frozen
        on purpose if only other weights have changed, and not trained at all if none has.
        """
        changed = [off for w, state, off in before if w() is not None and self._state(w()) != state]
        if changed or not self._updates:
            count()
            if any(changed) or not changed:
                self.note("trained in eval mode", score.lines, score.lines, score.step)

    def _mode_traits(self, call: Call) -> Trait:
        is_dropout = call.name in _RANDOM_LAYERS and call.args.get("train") is not False
        if not (is_dropout or ("batch_norm" in call.name and call.args.get("training"))):
            return NO_TRAITS
        frames = [frame for frame, _ in traceback.walk_stack(None)]
        owners = (f.f_locals.get("self") for f in frames if f.f_code.co_name == "_call_impl")
        modules = [owner for owner in owners if isinstance(owner, self.torch.nn.Module)]
        if is_dropout and not any("dropout" in frame.f_code.co_name for frame in frames):
            return NO_TRAITS
        if not is_dropout and call.args.get("running_mean") is None:
            return NO_TRAITS  # it has no other statistics to use
        if self.torch.is_grad_enabled():
            if (
                modules
                and modules[-1].training
                and all(m() is not modules[-1] for m in self._trained_modules)
            ):
                self._trained_modules = [*self._trained_modules[-7:], weakref.ref(modules[-1])]
            return Trait.TRAINING_MODE
        if is_dropout and self.steps[-1].random_layer is None:
            self.steps[-1].random_layer = user_lines()
        return Trait.TRAINING_MODE | Trait.UNTRAINED

    # torch.compile

    def _step_aside_for_compiled_code(self, undo: ExitStack) -> None:
        """Under a mode, torch gives up compiling for good, and eager code has other results.

        So the mode is off from where a compiled function turns the compiler on, until it returns.
        """
        frames = import_module("torch._dynamo.eval_frame")

        def switching(switch: Any) -> Callable[[Any], Any]:
            def switched(callback: Any) -> Any:
                if callback and self._is_pushed and self._compiled_in is None:
                    self._enter_compiled(sys._getframe(1))
                    return switch(callback)
                before = switch(callback)
                if not callback and self._compiled_in is sys._getframe(1):
                    self._compiled_in = None
                    self._push()
                return before

            frames.skip_code(switched.__code__)
            return switched

        for name in ("set_eval_frame", "_maybe_set_eval_frame"):
            if hasattr(frames, name):
                undo.enter_context(replaced(frames, name, switching))

    def _enter_compiled(self, frame: FrameType) -> None:
        """Follow the rows through an eager copy of a compiled module, which then runs unseen."""
        if threading.get_ident() != self._thread or self._shadow is not None:
            return
        names, self._from_compiled = frame.f_locals, self._from_compiled or []
        callers = (f.f_locals.get("self") for f, _ in islice(traceback.walk_stack(frame), 3))
        module = next((one for one in callers if is_a(one, "torch", "Module")), None)
        args, kwargs = names.get("args", ()), names.get("kwargs", {})
        plain = self.torch.Tensor | int | float | str | None
        try:
            if module is None or not all(isinstance(v, plain) for _, v in leaves([args, kwargs])):
                raise RuntimeError(_IN_COMPILED_CODE)
            with self.paused():
                twin = copy_module(module, share_weights=True)
                args, kwargs = moved([args, kwargs], None)
            self._shadow = set()
            with RandomState(), eagerly():
                results = self.tensors_in(part for _, part in leaves(twin(*args, **kwargs)))
            self._from_compiled = [((t.shape, t.dtype), self.label_of(t)) for t in results]
        except Exception:
            self.gaps.setdefault("model", Lost(_IN_COMPILED_CODE, user_line()))
        finally:
            self._shadow = None
        self._pop()
        self._compiled_in = frame


@cache
def _mode_class() -> Any:
    class Mode(import_module("torch.utils._python_dispatch").TorchDispatchMode):  # type: ignore[misc]
        def __init__(self, recording: TorchRecording) -> None:
            super().__init__()
            self.recording = recording

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False

        def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            return self.recording.dispatch(func, args, kwargs or {})

    return Mode


@cache
def _read_operator(func: Any) -> _Operator:
    torch, schema = sys.modules["torch"], func._schema
    namespace, _, name = schema.name.partition("::")
    name = name.removesuffix("_") if namespace == "aten" else f"{namespace}.{name}"
    plain = getattr(torch.ops.aten, name, None) if namespace == "aten" else None
    forms = [getattr(plain, form) for form in plain.overloads()] if plain else []
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    arguments = schema.arguments
    takes_tensors = any("Tensor" in str(a.type) for a in arguments if not a.is_out)
    is_pointwise = any(torch.Tag.pointwise in form.tags for form in forms)
    return _Operator(
        name,
        rule_for(name, is_pointwise=is_pointwise, takes_tensors=takes_tensors),
        [argument.name for argument in arguments],
        {a.name: a.default_value for a in arguments if a.has_default_value()},
        bool(arguments and arguments[0].alias_info and arguments[0].alias_info.is_write),
        torch.Tag.nondeterministic_seeded in func.tags and "attention" not in name,
        namespace == "aten" and has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU"),
    )


def _rest(operator: _Operator, *given: Mapping[str, Any]) -> dict[str, Any]:
    return {
        n: value for n, value in operator.defaults.items() if not any(n in one for one in given)
    }


def _storage(tensor: Any) -> int:
    with suppress(Exception):  # a sparse tensor or a list has none
        return int(tensor.untyped_storage().data_ptr())
    return id(tensor)


def _written_rows(base: Any, old: Label, view: Any, label: Label) -> Owners | None:
    """Return a buffer's rows after ``buffer[start:stop] = values``, or after a write to columns."""
    held, sent, stride = old.rows(), label.rows(), base.stride(0)
    if not (view.ndim and stride and view.stride(0) == stride >= max(base.stride())):
        return None
    start = (view.storage_offset() - base.storage_offset()) // stride
    if start < 0 or (stop := start + len(view)) > len(base):
        return None
    is_alike = held and sent and held.space == sent.space
    if held and sent and is_alike and np.array_equal(held.array[start:stop], sent.array):
        return held
    if view.shape[1:] != base.shape[1:]:
        return None if label.has_rows else held
    return written(held, len(base), slice(start, stop), sent, user_line())


def _graph_of(node: Any) -> set[Any]:
    """Return the nodes of autograd's graph that a gradient may pass after this one."""
    pending, seen = [node], {node}
    while pending:
        fresh = {one for one, _ in pending.pop().next_functions if one is not None} - seen
        seen |= fresh
        pending += fresh
    return seen


def _gets_gradient(leaf: Any) -> bool:
    try:
        return bool(sys.modules["torch"]._C._will_engine_execute_node(leaf))
    except RuntimeError:  # it is one of the inputs of autograd.grad
        return True
