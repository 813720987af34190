"""What PyG's samplers get silently wrong."""

from workbench.findings import Fix
from workbench.sampling.known_bugs import KnownBug

REPEATED_SEEDS = KnownBug(
    "pyg-lib 0.4.0",
    lambda _, request: request.seed_times is None and request.repeats_seeds,
    "A repeated seed makes pyg-lib shift the local ids of nearly every edge.",
    "The node list keeps the repeat, but the numbering does not.",
    (Fix("Drop the repeats", "input_nodes = input_nodes.unique()"),),
)
NUMPY_MASK = KnownBug(
    "PyG 2.7.0",
    lambda _, request: request.numpy_mask,
    "PyG reads a NumPy bool mask in input_nodes as the ids 0 and 1.",
    "Only a torch tensor is taken for a mask.",
    (Fix("Pass a tensor", "input_nodes = torch.from_numpy(mask)"),),
)
