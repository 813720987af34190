"""Copy a ``torch.nn.Module``, run it, and look inside it."""

import copy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, Self

from workbench._forking import cached_property
from workbench.adapters.torch.copies import moved, random_state_kept
from workbench.adapters.torch.hooks import observe_calls, observe_gradient
from workbench.adapters.torch.values import is_tensor
from workbench.checks.models.calling import leaves
from workbench.checks.models.model import Interceptor, Model, Observer
from workbench.findings import Fix, refusal
from workbench.graph.arrays import Array
from workbench.io.frameworks import dense_numpy
from workbench.registry import is_a

_WRAPPED = {
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "OptimizedModule": "_orig_mod",
}


def read_model(model: Any) -> Model | None:
    return TorchModel(model) if is_a(model, "torch", "Module") else None


def _unwrapped(module: Any) -> Any:
    """A wrapper would compile each new shape, or wait for the other ranks."""
    for wrapper, member in _WRAPPED.items():
        if is_a(module, "torch", wrapper):
            return _unwrapped(getattr(module, member))
    for name, child in module._modules.items():
        if child is not None and (inner := _unwrapped(child)) is not child:
            module._modules[name] = inner
    return module


def _is_unmade(weight: Any) -> bool:
    return is_a(weight, "torch", "UninitializedTensorMixin")


class TorchModel(Model):
    def copy(self, *, share_weights: bool = False) -> Self:
        torch, original = sys.modules["torch"], self.own
        while member := next((m for w, m in _WRAPPED.items() if is_a(original, "torch", w)), None):
            original = getattr(original, member)

        class Detaching(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined,misc]
            """``deepcopy`` refuses a tensor that has a history, as a cached activation does."""

            def __torch_function__(
                self, function: Any, _: Any, args: Any = (), kwargs: Any = None
            ) -> Any:
                if function is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
                    return args[0].detach().clone()
                return function(*args, **kwargs or {})

        kept = {id(weight): weight for weight in original.parameters() if share_weights}
        kept |= {id(p.grad): None for p in original.parameters() if p.grad is not None}
        with Detaching():
            return type(self)(_unwrapped(copy.deepcopy(original, kept)).eval())

    @property
    def function(self) -> Callable[..., Any]:
        return self.own.forward

    @property
    def is_lazy(self) -> bool:
        return any(map(_is_unmade, self.own.parameters()))

    @property
    def is_on_cpu(self) -> bool:
        return all(device.type == "cpu" for device in self._devices)

    @cached_property
    def _devices(self) -> list[Any]:
        tensors = chain(self.own.parameters(), self.own.buffers())
        return [*dict.fromkeys(tensor.device for tensor in tensors)]

    def layers(self) -> dict[str, Any]:
        return dict(self.own.named_modules())

    def attributes(self, layer: Any) -> dict[str, Any]:
        built_in = vars(sys.modules["torch"].nn.Module())
        return {name: value for name, value in vars(layer).items() if name not in built_in}

    def place(self, batch: Any) -> Any:
        """Of a model that spans devices, the first that is no CPU gets it."""
        device = min(self._devices, key=lambda device: device.type == "cpu", default=None)
        return batch if device is None else moved(batch, device)

    @contextmanager
    def evaluating(
        self, original: Model, intercept: Interceptor | None = None, gradients: bool = False
    ) -> Iterator[None]:
        torch = sys.modules["torch"]
        users = {id(layer) for layer in original.layers().values()}

        def refuse_original(layer: Any, _: Any) -> None:
            if id(layer) in users:
                raise refusal(
                    "invalid-argument",
                    "forward calls your own model, and not the copy that it is given.",
                    cause="The experiments would change its caches and its statistics.",
                    fixes=[Fix("Call the first argument", "forward=lambda model, batch: model(…)")],
                    argument="forward",
                )

        def hook_for(name: str) -> Callable[..., Any]:
            assert intercept
            return lambda _, args, kwargs, out: intercept(name, (args, kwargs), out)

        handles = [torch.nn.modules.module.register_module_forward_pre_hook(refuse_original)]
        try:
            for name, layer in self.layers().items() if intercept else ():
                if name and not is_a(layer, "torch", "ScriptModule"):
                    handles.append(layer.register_forward_hook(hook_for(name), with_kwargs=True))
            with torch.set_grad_enabled(gradients):
                yield
        finally:
            for handle in handles:
                handle.remove()

    @contextmanager
    def training(self, original: Model) -> Iterator[None]:
        self.own.train()
        with self.evaluating(original, gradients=True):
            yield

    def backward_from(
        self, output: Any, loss: Callable[[], Any] | None
    ) -> Callable[[], Any] | None:
        """No ``grad`` is written, so a loss may use weights that are not the copy's."""
        torch = sys.modules["torch"]
        with torch.enable_grad():
            parts = [part for _, part in leaves(loss() if loss else output)]
            total = sum(part.sum() for part in parts if getattr(part, "requires_grad", False))
        weights = [w for w in self.own.parameters() if w.requires_grad and not _is_unmade(w)]
        if not (is_tensor(total) and weights):
            return None
        return lambda: torch.autograd.grad(total, weights, allow_unused=True)

    def finish(self) -> None:
        for device in self._devices:
            if device.type == "cuda":
                sys.modules["torch"].cuda.synchronize(device)

    def gradient(self, loss: Callable[[Any], Any], output: Any) -> Array | None:
        torch = sys.modules["torch"]
        if not is_tensor(output):
            return super().gradient(loss, output)
        leaf = output.detach().requires_grad_()
        with torch.enable_grad(), random_state_kept(None):  # any dropout in the loss repeats
            value = loss(leaf.clone())
            if not getattr(value, "requires_grad", False):
                return None
            (found,) = torch.autograd.grad(value.sum(), leaf, allow_unused=True)
        return None if found is None else dense_numpy(found)

    def observe(self, observer: Observer) -> Callable[[], None]:
        return observe_calls(self.own, observer)

    def observe_gradient(self, output: Any, receive: Callable[[Any, Any], None]) -> bool:
        return observe_gradient(output, receive)
