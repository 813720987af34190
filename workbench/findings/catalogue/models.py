"""Findings about how a model reads its batches."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "loss-on-neighbors",
        "warning",
        "The loss uses the labels of nodes that are not seeds. An error if some are held out.",
        "Cut the output and the labels to the seeds. On a subgraph, mask the loss.",
    ),
    Entry(
        "too-few-hops",
        "warning",
        "The model reads more hops than the loader draws. An error if it fails for want of them.",
        "Give the loader one fanout for each hop that the model reads.",
    ),
    Entry(
        "unused-hops",
        "warning",
        "The loader draws hops that change no seed's output.",
        "Drop those fanouts, or add layers.",
    ),
    Entry(
        "batch-dependent-output",
        "warning",
        "With every neighbor drawn, a seed's output still depends on the rest of the batch.",
        "Normalize by the whole graph's degrees, and never over the rows of a batch.",
    ),
    Entry(
        "cached-graph",
        "error",
        "A layer keeps what it computed from one batch, and uses it for the next.",
        "Turn the cache off, as with `cached=False`. It is for training on the whole graph.",
    ),
    Entry(
        "noisy-predictions",
        "note",
        "At least 1% of the seeds change their prediction between two draws.",
        "Evaluate with larger fanouts. `wb.sweep` shows how large.",
    ),
    Entry(
        "model-crashed",
        "error",
        "The model or the loss raised an error that `explain` does not know.",
        "The finding quotes it. If the model was called wrongly, pass `forward=`.",
    ),
)
