"""How coarsely does a call compute? Its output may not tell, since it may be cast to float32."""

import sys
from collections.abc import Callable
from typing import Any

from workbench.checks.models.tolerance import FLOAT16, FLOAT32, rounding_of


def rounding_in(call: Callable[[], Any]) -> float | None:
    if "torch" not in sys.modules:
        return None
    torch = sys.modules["torch"]
    roundings, devices = {FLOAT32}, set[Any]()

    class Noting(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined,misc]
        def __torch_function__(
            self, function: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = function(*args, **kwargs or {})
            if isinstance(result, torch.Tensor) and result.is_floating_point():
                roundings.add(rounding_of(result))
                devices.add(result.device)
            return result

    with Noting():
        call()
    return max(*roundings, FLOAT16 if any(map(_shortens_float32, devices)) else FLOAT32)


def _shortens_float32(device: Any) -> bool:
    """Whether a product of float32 matrices drops digits, as it does where TF32 is allowed."""
    torch = sys.modules["torch"]
    options = {"dtype": torch.float32, "device": device}
    matrix = torch.full((256, 256), 1 + 2.0**-16, **options)
    return not torch.equal((matrix @ torch.eye(256, **options)).float(), matrix)
