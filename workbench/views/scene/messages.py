"""What the browser sends. ``extensions/scene_types.py`` writes these as TypeScript."""

from typing import Any, Literal, TypedDict

Pin = tuple[str, str, int | None, int | None]
"""A node type, a global id as text, the row to explain, and the local id of that copy."""


class ChangeView(TypedDict):
    type: Literal["view"]
    changes: dict[str, Any]


class AboutNode(TypedDict):
    """Show a node in the inspector, or make it a seed."""

    type: Literal["pin", "seed"]
    pin: Pin


class TypedText(TypedDict):
    """Go to a node, find the batch that has a seed, or complete a name."""

    type: Literal["find", "seek", "complete"]
    text: str


class GoToEvidence(TypedDict):
    type: Literal["evidence"]
    side: int
    finding: int


class GoToCell(TypedDict):
    type: Literal["cell"]
    side: int
    hop: int
    edgeType: int
    row: int
    column: int | None


class GoToPoint(TypedDict):
    """A click on a picture of the hop, in shares of its width and height."""

    type: Literal["point"]
    side: int
    picture: Literal["dense", "sparse"]
    x: float
    y: float


class GoToNumber(TypedDict):
    type: Literal["difference", "batch"]
    number: int


class Fold(TypedDict):
    type: Literal["fold"]
    path: str
    open: bool


class ApplyFix(TypedDict):
    type: Literal["fix"]
    code: str
    label: str


class Press(TypedDict):
    type: Literal["notice", "dismiss", "fault", "picture"]


Message = (
    ChangeView
    | AboutNode
    | TypedText
    | GoToEvidence
    | GoToCell
    | GoToPoint
    | GoToNumber
    | Fold
    | ApplyFix
    | Press
)
