"""Findings about what a loader hands to the training step, besides the edges."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "misaligned-data",
        "error",
        "Rows of a batch's features or labels belong to other nodes or edges, or there are too "
        "few.",
        "Gather every tensor by the batch's global ids. The finding says whose rows they are.",
    ),
    Entry(
        "altered-data",
        "warning",
        "A few rows of a batch's features or labels differ from the graph's. A note where many "
        "do, or where they were masked, clipped or normalized, as by a transform.",
        "If no transform is meant, find what writes to them. The finding names the rows.",
    ),
    Entry(
        "non-finite-data",
        "warning",
        "A batch's features, or a seed's label, hold NaN or infinity.",
        "The finding says whether the graph holds them too. Repair them there, or drop those "
        "seeds.",
    ),
    Entry(
        "data-dtype",
        "warning",
        "A cast overflowed (an error), or rounded times or labels. A note for float64 features "
        "and int32 classes, which a float32 model and torch's losses refuse.",
        "Keep features in float32, and classes and times in int64.",
    ),
    Entry(
        "mask-as-ids",
        "error",
        "The seeds are an integer mask of 0 and 1, so only the nodes 0 and 1 are sampled.",
        "Turn the mask into ids with `nonzero`.",
    ),
    Entry(
        "wrong-reverse-ids",
        "error",
        "DGL's `reverse_eids` or reverse type pairs an edge with one that does not mirror it.",
        "Compute the reverse ids from the graph's edges, after its last change.",
    ),
    Entry(
        "seed-order",
        "note",
        "The loader does not shuffle, yet its batches come out of order.",
        "Store each output under its node's id, rather than concatenating the outputs.",
    ),
    Entry(
        "uneven-ranks",
        "error",
        "The ranks of a distributed job get different numbers of batches, so it hangs.",
        "Give every rank equally many seeds, as `DistributedSampler` and `use_ddp=True` do.",
    ),
    Entry(
        "split-overlap",
        "error",
        "A node is in two parts of a split, such as the train and the test mask.",
        "Cut all the parts from one permutation of the nodes.",
    ),
    Entry(
        "held-out-seeds",
        "note",
        "A shuffled node loader has both training nodes and held-out nodes among its seeds. An "
        "error once a loss is seen to use their labels.",
        "If it trains, give it only the training nodes.",
    ),
    Entry(
        "unused-times",
        "note",
        "The graph has times, but the loader does not sample by them.",
        "If the task is to predict the future, bound each batch by its seeds' times.",
    ),
)
