"""Why a pair stands on both sides of a split, and what to change."""

from typing import NamedTuple

from workbench.findings import Fix, Severity


class Cause(NamedTuple):
    """``what`` ends the message. It and the fixes may name ``forward`` and ``backward``."""

    name: str
    what: str
    why: str
    fixes: tuple[Fix, ...]
    severity: Severity = "error"


_UNDIRECTED = Fix("Split both directions together", "RandomLinkSplit(..., is_undirected=True)")

CAUSES = {
    "shared": Cause(
        "targets are messages",
        "are also message edges",
        "By default the training edges play both roles, so the model learns to read its input.",
        (Fix("Set some edges apart as targets", "RandomLinkSplit(..., disjoint_train_ratio=0.3)"),),
    ),
    "reverse_type": Cause(
        "reverse type",
        "survive backwards under {backward}",
        "One edge type was split, and its reverse was left whole.",
        (
            Fix(
                "Split the reverse type along with it",
                "RandomLinkSplit(..., edge_types={forward}, rev_edge_types={backward})",
            ),
        ),
    ),
    "itself": Cause(
        "repeated pairs",
        "fall on both sides of the split",
        "A pair that interacts more than once has several edges, and each was placed on its own.",
        (
            Fix(
                "Deduplicate the pairs before splitting",
                "data = RemoveDuplicatedEdges()(data)  # or df.drop_duplicates(['src', 'dst'])",
            ),
            Fix("If predicting repeats is the task, split by time and sample with seed times"),
        ),
    ),
    "reversed": Cause(
        "both directions",
        "survive in the other direction",
        "An undirected edge is stored twice, and each direction was placed on its own.",
        (_UNDIRECTED,),
    ),
    "either": Cause(  # plain edges do not say whether they have a direction
        "both directions",
        "survive in the other direction",
        "If the edges are undirected, these are the same edges. If they are directed, these pairs "
        "are linked both ways, which gives them away to a model that ignores direction or learns "
        "that the relation is symmetric.",
        (
            Fix("Keep both directions of a pair in the same part"),
            Fix("If inferring the reverse is part of the task, score these edges apart"),
        ),
    ),
    "mutual": Cause(
        "mutual edges",
        "have their reverse on the other side",
        "The graph is directed, so this is fair unless the model ignores direction, "
        "as a dot product of two embeddings does.",
        (Fix("If so, make the graph undirected first", "data = ToUndirected()(data)"), _UNDIRECTED),
        "warning",
    ),
}
