"""Features and labels of a dtype that a layer or a loss refuses."""

import ast
from collections.abc import Iterator

from workbench.adapters.torch.values import dtype_of
from workbench.errors.rule import Clue, Rule, quoted
from workbench.findings import Diagnostic, Fix
from workbench.usercode.syntax import Spot

_DTYPES = {
    "double": "float64",
    "float": "float32",
    "half": "float16",
    "bfloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "char": "int8",
}
_CASTS = {"float64": "double", "float32": "float", "float16": "half", "int64": "long"}
_GIVEN, _WANTED = r"(c10::)?(?P<given>\w+)", r"(c10::)?(?P<wanted>\w+)"


def _dtypes(clue: Clue) -> tuple[str, str]:
    given, wanted = (clue.get(name).lower() for name in ("given", "wanted"))
    return _DTYPES.get(given, given), _DTYPES.get(wanted, wanted)


def _argument_of(clue: Clue, dtype: str) -> Spot | None:
    """Return the one argument in the user's statement whose value has this dtype."""
    calls = clue.program.innermost.within(ast.Call) if clue.program.innermost else []
    arguments = [call.at(node) for call in calls for node in call.node.args]

    def dtype_at(spot: Spot) -> str | None:
        sliced = spot.at(spot.node.value) if spot.is_a(ast.Subscript) else spot
        return dtype_of(clue.program.value(sliced))

    fitting = [spot for spot in arguments if dtype_at(spot) == dtype]
    return fitting[0] if len(fitting) == 1 else None


def _mismatch(clue: Clue, otherwise: str, taker: str, cause: str) -> Diagnostic:
    given, wanted = _dtypes(clue)
    spot, label = _argument_of(clue, given), f"Cast it to {wanted}"
    cast = f".{_CASTS.get(wanted, wanted)}()"
    fix = (
        clue.rewrite(label, spot, {spot: f"{spot.operand}{cast}"})
        if spot
        else Fix(f"{label}, with {cast}")
    )
    message = f"{quoted(spot, otherwise)} is {given}, but {taker} {wanted}."
    return clue.finding("data-dtype", message, cause, [fix], at=spot, details={"dtype": given})


def feature_dtype(clue: Clue) -> Iterator[Diagnostic]:
    cause = "A layer does not cast its input, and its weights are float32 by default."
    if _dtypes(clue)[0] == "float64":
        cause += " NumPy and pandas make float64."
    yield _mismatch(clue, "One matrix of a product", "what it is multiplied by is", cause)


def label_dtype(clue: Clue) -> Iterator[Diagnostic]:
    """Other functions use the same words of their indices."""
    frames = " ".join(f"{frame.function} {frame.text}" for frame in clue.failure.frames)
    if any(word in frames for word in ("cross_entropy", "nll_loss")):
        cause = "cross_entropy and nll_loss take classes only as int64."
        yield _mismatch(clue, "The tensor of labels", "the loss takes", cause)


def target_dtype(clue: Clue) -> Iterator[Diagnostic]:
    cause = "Regression and binary losses need a target of the output's own dtype."
    yield _mismatch(clue, "The target", "the output is", cause)


def binary_dtype(clue: Clue) -> Iterator[Diagnostic]:
    if any("binary_cross_entropy" in frame.function for frame in clue.failure.frames):
        yield from target_dtype(clue)


def half_overflow(clue: Clue) -> Iterator[Diagnostic]:
    yield clue.finding(
        "data-dtype",
        "A constant is too large for float16, whose values end at 65,504.",
        "Masks are often filled with a number such as -1e9.",
        [Fix("Use the dtype's own limit", "torch.finfo(x.dtype).min")],
    )


RULES = (
    Rule(rf"mat1 and mat2 must have the same dtype, but got {_GIVEN} and {_WANTED}", feature_dtype),
    Rule(
        rf"expected m1 and m2 to have the same dtype, but got: {_GIVEN} != {_WANTED}", feature_dtype
    ),
    Rule(r"expected scalar type (?P<wanted>Long) but found (?P<given>\w+)", label_dtype),
    Rule(rf"Found dtype {_GIVEN} but expected {_WANTED}", target_dtype),
    Rule(rf"result type {_WANTED} can't be cast to the desired output type {_GIVEN}", binary_dtype),
    Rule(r"value cannot be converted to type \w+::Half without overflow", half_overflow),
)
