"""Every code a finding can carry. ``docs/findings.md`` is generated from these entries."""

from workbench.findings.catalogue import (
    batches,
    errors,
    graphs,
    inputs,
    models,
    pipelines,
    samplers,
    training,
)

GROUPS = {
    "Inputs": inputs.ENTRIES,
    "Files and graphs": graphs.ENTRIES,
    "Pipelines": pipelines.ENTRIES,
    "Errors from frameworks": errors.ENTRIES,
    "Batches and splits": batches.ENTRIES,
    "Features, labels and epochs": training.ENTRIES,
    "Models": models.ENTRIES,
    "Samplers": samplers.ENTRIES,
}
CATALOGUE = {entry.code: entry for entries in GROUPS.values() for entry in entries}
