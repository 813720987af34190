"""What the experiments need of a model. A framework extends this for its own kind of model."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from workbench.findings import refusal
from workbench.graph.arrays import Array
from workbench.registry import ask

Arguments = tuple[tuple[Any, ...], Mapping[str, Any]]
Interceptor = Callable[[str, Arguments, Any], Any]
"""Takes a layer's name, its arguments and its output. Returns another output, or None."""
Observer = Callable[[Arguments, Any], None]
"""Takes the arguments and the output of one call of the model."""

MOST_DIFFERENCES = 20_000
"""The most values of an output for which a gradient is found by finite differences."""


@dataclass(frozen=True, eq=False)
class Model:
    """Any function or callable object, such as a few lines of NumPy."""

    own: Any

    def copy(self, *, share_weights: bool = False) -> Self:
        """Return a copy that is ready for inference."""
        return type(self)(copy.deepcopy(self.own))

    @property
    def function(self) -> Callable[..., Any]:
        """The function whose parameters say what the model takes."""
        return self.own

    @property
    def is_lazy(self) -> bool:
        """Whether some of its weights are made only by its first call."""
        return False

    @property
    def is_on_cpu(self) -> bool:
        return True

    def layers(self) -> dict[str, Any]:
        """Return its parts by name. The model itself has the empty name."""
        return {"": self.own}

    def attributes(self, layer: Any) -> dict[str, Any]:
        """Return what a layer stores beside its weights."""
        return {} if inspect.isroutine(layer) else dict(getattr(layer, "__dict__", {}))

    def place(self, batch: Any) -> Any:
        """Return the batch on the model's device. The one that was given stays where it is."""
        return batch

    @contextmanager
    def evaluating(
        self, original: "Model", intercept: Interceptor | None = None, gradients: bool = False
    ) -> Iterator[None]:
        """Surround one call of this copy of ``original``."""
        yield

    @contextmanager
    def training(self, original: "Model") -> Iterator[None]:
        """Surround one call of this copy of ``original``, as a training loop makes it."""
        yield

    def backward_from(
        self, output: Any, loss: Callable[[], Any] | None
    ) -> Callable[[], Any] | None:
        """Compute the loss, by default the sum of the output. Return the backward pass, if any."""
        if loss:
            loss()
        return None

    def finish(self) -> None:
        """Wait for the work that its device still has to do."""

    def gradient(self, loss: Callable[[Any], Any], output: Any) -> Array | None:
        """Return the gradient of a loss by the model's output, if it can be had."""
        values = np.array(output, float)
        if values.size > MOST_DIFFERENCES:
            return None
        found, step = np.zeros(values.shape), 1e-5
        for place in np.ndindex(values.shape):
            above, below = values.copy(), values.copy()
            above[place] += step
            below[place] -= step
            found[place] = (float(loss(above)) - float(loss(below))) / (2 * step)
        return found

    def observe(self, observer: Observer) -> Callable[[], None]:
        """Report each call of the model, until the function that is returned is called."""
        message = f"model is {type(self.own).__name__}, but only a torch module can be watched."
        raise refusal("invalid-argument", message, argument="model")

    def observe_gradient(self, output: Any, receive: Callable[[Any, Any], None]) -> bool:
        """Have an output and its gradient passed on. Return whether it can get one."""
        return False

    def title_of(self, name: str) -> str:
        """Name a layer in a message."""
        return f"{name} ({type(self.layers()[name]).__name__})" if name else "the model"


def read_model(model: Any, *, must_be_callable: bool = True) -> Model:
    if found := ask(lambda framework: framework.read_model(model)):
        return found
    if isinstance(model, type) or (must_be_callable and not callable(model)):
        what = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        message = f"model is {what}, but must be a torch module or a function."
        raise refusal("invalid-argument", message, argument="model")
    return Model(model)


def require_function(**given: Any) -> None:
    for name, value in given.items():
        if value is not None and not callable(value):
            message = f"{name} is {type(value).__name__}, but must be a function of two arguments."
            raise refusal("invalid-argument", message, argument=name)
