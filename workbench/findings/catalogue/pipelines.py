"""Findings about a data pipeline."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "discarded-stage",
        "error",
        "An operation such as `ds.batch(32)` stands alone, so the dataset it returns is lost.",
        "Assign it, as in `ds = ds.batch(32)`, and rebuild the pipeline from its source.",
    ),
    Entry(
        "multiple-consumers",
        "error",
        "One stage feeds two others. MindSpore refuses that; anywhere else it is only a note.",
        "Give each consumer a source of its own. In a notebook, make the source in the same cell.",
    ),
    Entry(
        "batched-twice",
        "warning",
        "Batches are batched again, often because the cell `ds = ds.batch(2)` ran twice.",
        "Rebuild the pipeline from its source.",
    ),
    Entry(
        "ragged-batch",
        "error",
        "Two rows of one batch differ in shape.",
        "Pad the rows to one shape before batching.",
    ),
    Entry(
        "column-mismatch",
        "error",
        "A row's values do not match the column names.",
        "Give one name to each value of a row.",
    ),
    Entry(
        "exhausted-source",
        "error",
        "The source does not start again, so every epoch after the first is empty.",
        "Pass a list or a generator function, or rewind in `__iter__`.",
    ),
    Entry(
        "stage-failed",
        "error",
        "A source or a function raised an exception, or gave None for a column.",
        "The finding names the stage, the row and the line that raised.",
    ),
    Entry(
        "epoch-coverage",
        "error",
        "An epoch repeats or loses seeds. What `drop_last` leaves out does not count.",
        "Look for a sampler that replaces, workers that each read everything, or an uneven `zip`.",
    ),
)
