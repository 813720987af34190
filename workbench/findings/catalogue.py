"""Every code a finding can carry. ``workbench explain CODE`` prints its entry.

``docs/findings.md`` is generated from the first sentence of each meaning.
"""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]


class Entry(NamedTuple):
    """A code, its usual severity, and the two paragraphs of its reference entry."""

    code: str
    severity: Severity
    meaning: str
    remedy: str


_INPUTS = (
    Entry(
        "id-dtype-mismatch",
        "error",
        "The seeds' dtype is not the graph's. Only a note where the convention casts them.",
        "Widen the narrower of the two.",
    ),
    Entry(
        "id-overflow",
        "error",
        "A node id, or the number of edges, does not fit the id dtype.",
        "Use a wider dtype.",
    ),
    Entry(
        "id-precision-loss",
        "error",
        "Float ids reach 2**24 (float32) or 2**53 (float64), so they may be rounded already.",
        "Keep ids in integers from the start; a cast back cannot restore them.",
    ),
    Entry(
        "id-not-integer",
        "error",
        "Ids are not a flat array of whole numbers. Only a note for floats that cast exactly.",
        "Pass integer ids, or look names up with `graph.ids_of`.",
    ),
    Entry(
        "id-out-of-range",
        "error",
        "An id is outside `0..n-1`, or a name is not in the graph.",
        "Look names up with `graph.ids_of`; subtract 1 from ids that start at 1.",
    ),
    Entry(
        "duplicate-seeds",
        "warning",
        "A seed is given more than once. Each copy gets its own row.",
        "Drop the repeats, unless they are meant.",
    ),
    Entry(
        "no-neighbors",
        "warning",
        "A seed has no edge to draw in the direction followed.",
        "Follow the other direction, or load the graph with `directed=False`.",
    ),
    Entry(
        "invalid-fanout",
        "error",
        "A fanout is not a whole number from -1 up, or there is no hop.",
        "Give one fanout per hop: -1 takes every edge, 0 takes none.",
    ),
    Entry(
        "missing-fanout",
        "error",
        "Fanouts are given by edge type, and a type has none.",
        "Give the type a fanout; 0 skips it.",
    ),
    Entry(
        "invalid-weights",
        "error",
        "The strategy needs weights that are missing, negative, infinite or NaN.",
        "Repair the weights, or sample uniformly.",
    ),
    Entry(
        "invalid-times",
        "error",
        "Times are missing, NaN, or of kinds or units that cannot be compared.",
        "Give edges and seeds times of one kind and one unit.",
    ),
    Entry(
        "invalid-argument",
        "error",
        "An option has a value, length or shape that is not accepted.",
        "The message lists what is accepted.",
    ),
    Entry(
        "unknown-type",
        "error",
        "The graph has no node or edge type of that name.",
        "Pick one of `graph.node_types` or `graph.edge_types`.",
    ),
    Entry(
        "ambiguous-type",
        "error",
        "The graph has several types, and the call does not say which one it means.",
        "Name the type, as in `hop[edge_type]` or `seeds={node_type: ids}`.",
    ),
    Entry(
        "wrong-node-type",
        "error",
        "Ids are out of range for their node type, but fit another.",
        "Each node type counts from 0: pass the ids under their own type.",
    ),
    Entry(
        "unreached-type",
        "warning",
        "No edge type leads from the seeds to a node type, so the model never sees it.",
        "Add the reverse edge types, or follow the other direction.",
    ),
    Entry(
        "no-negatives",
        "error",
        "Strict negatives are asked for a node that is linked to every candidate.",
        "Leave that node out, or pass `strict=False`.",
    ),
    Entry(
        "padding-collides",
        "warning",
        "Empty rows are padded with the id of a real node, whose features they then carry.",
        "Mask the padding, or keep id 0 for a dummy node.",
    ),
    Entry(
        "too-large",
        "error",
        "A step would take more memory than the limit.",
        "Ask for less, or set the environment variable `WORKBENCH_MEMORY_GB`.",
    ),
    Entry(
        "backend-unavailable",
        "error",
        "The back end or the adapter asked for cannot run here. There is no silent fallback.",
        "Install what the message names, or use `backend='auto'`.",
    ),
    Entry(
        "known-framework-bug",
        "warning",
        "The real framework is known to get this input silently wrong.",
        "The finding names the versions seen and the way around.",
    ),
    Entry(
        "save-failed",
        "error",
        "The system refused a save, as when the disk is full. An earlier file is left whole.",
        "Make room, or save to another folder.",
    ),
    Entry(
        "graph-changed",
        "error",
        "Saved settings were made on a graph that differs from the one at hand.",
        "Restore them with the original graph.",
    ),
)

_GRAPHS = (
    Entry(
        "unreadable-file",
        "error",
        "A file is missing, damaged, or in no format that can be read.",
        "The message names the file, and the line where it is known.",
    ),
    Entry(
        "ambiguous-file",
        "error",
        "A file can be read in more than one way.",
        "Pass the keyword that the fix names.",
    ),
    Entry(
        "read-as",
        "note",
        "How the source was read: which columns are the ends, and what became of the rest. "
        "A warning where another reading is likely too.",
        "If that is not what the source means, pass the keyword that the fix names.",
    ),
    Entry(
        "skipped-lines",
        "note",
        "Lines were left out: a title, comments, a repeated header, or bad rows on request.",
        "Nothing, unless they are edges. `comment=False` reads comments as rows.",
    ),
    Entry(
        "not-read",
        "warning",
        "The file holds something that the graph does not, such as later spells or removals.",
        "Nothing, if the sample does not depend on it. Otherwise export the edges as a table.",
    ),
    Entry(
        "no-checksums",
        "warning",
        "A store holds no checksums, so only its edges can be verified.",
        "Save the graph again.",
    ),
    Entry(
        "count-mismatch",
        "warning",
        "The file states a number of edges that differs from the number it holds.",
        "Check that the download or the copy is complete.",
    ),
    Entry(
        "renumbered",
        "note",
        "The source's node ids are not exactly `0..n-1`, so the nodes were numbered.",
        "`graph.names` holds the original ids, and `graph.ids_of` looks them up.",
    ),
    Entry(
        "dangling-ids",
        "warning",
        "Edges name nodes that the node table lacks. They are kept, with empty attributes.",
        "Complete the node table, or drop those edges.",
    ),
    Entry(
        "reverses-added",
        "note",
        "The source is undirected, so the reverses that it lacks follow its own rows.",
        "Pass `directed=True` to keep the rows alone.",
    ),
    Entry(
        "unusable-weights",
        "warning",
        "Some weights are negative, infinite or missing.",
        "Repair them before sampling by weight.",
    ),
    Entry(
        "self-loops",
        "note",
        "Some edges lead from a node to itself.",
        "Nothing, unless the model adds self-loops of its own.",
    ),
    Entry(
        "parallel-edges",
        "note",
        "Some pairs of nodes are joined by repeated edges, each of which is drawn by itself.",
        "Drop the repeats if they are not separate events, above all before splitting edges.",
    ),
    Entry(
        "one-way-edges",
        "note",
        "Some edges are stored in one direction only.",
        "If the graph is undirected, load it with `directed=False`.",
    ),
    Entry(
        "isolated-nodes",
        "note",
        "Some nodes have no edge in either direction.",
        "Leave them out of the seeds, or give them self-loops.",
    ),
    Entry(
        "degree-distribution",
        "note",
        "The range and the median of the degrees. `evidence.details` holds a histogram.",
        "A fanout above most degrees draws whole neighborhoods, and pads dense tables.",
    ),
)

_PIPELINES = (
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

_ERRORS = (
    Entry(
        "sparse-indexing",
        "error",
        "A torch sparse tensor is indexed in a way that its layout does not support.",
        "Call `index_select` on a COO tensor with flat int64 indices, or use `wb.SparseMatrix`.",
    ),
    Entry(
        "row-mismatch",
        "error",
        "A loss, a sum or a block is given tensors with different numbers of rows.",
        "The finding matches each number to the batch's seeds, sources or destinations.",
    ),
    Entry(
        "device-mismatch",
        "error",
        "Tensors on two devices met in one operation.",
        "The finding names the device of each. Move the batch and the model to the same one.",
    ),
    Entry(
        "worker-device",
        "error",
        "A loader's worker process touched a tensor on the GPU.",
        "Keep the graph in main memory and move each batch, or use no workers.",
    ),
    Entry(
        "device-assert",
        "error",
        "A kernel on the GPU failed an assertion, most often over an id or a class out of range.",
        "Start anew and run on the CPU, where the error names the line and the id.",
    ),
    Entry(
        "unsuitable-layer",
        "error",
        "A layer cannot take a bipartite or typed batch, or a batch of one row.",
        "The finding names the layer, and one that can.",
    ),
)

_BATCHES = (
    Entry(
        "wrong-graph",
        "error",
        "The batch's edges exist, but most have other ids here, and no slip explains them.",
        "Audit against the graph that the loader was given, such as the training split.",
    ),
    Entry(
        "malformed-batch",
        "error",
        "The batch breaks a rule of its own format: an id out of bounds, lengths that differ, "
        "offsets that do not sum to the values, a hop that expands a node never reached.",
        "The message names the rule. Nothing else is checked until it holds.",
    ),
    Entry(
        "reversed-edges",
        "error",
        "The batch's edges exist the other way round, or grow from their other end.",
        "Swap sources and destinations, or pass the `direction` that the sampler follows.",
    ),
    Entry(
        "local-ids",
        "error",
        "The ids look like positions in the batch's node list, where global ids belong.",
        "Look them up in `n_id` (PyG) or `srcdata[dgl.NID]` (DGL).",
    ),
    Entry(
        "phantom-edge",
        "error",
        "The batch holds an edge that the graph does not.",
        "Check that it is the same graph; then `wb.check_sampler` finds a smallest failing input.",
    ),
    Entry(
        "wrong-edge-id",
        "error",
        "An edge exists, but its id names another edge, whose features it then gets. "
        "A warning where a framework's graph has no edge features.",
        "The finding says if the ids are sorted, shifted, shuffled or positions in the batch.",
    ),
    Entry(
        "fanout-order",
        "error",
        "The counts fit the reversed list of fanouts.",
        "DGL and GraphBolt give the seeds the last fanout; PyG and GraphLearn the first.",
    ),
    Entry(
        "fanout-exceeded",
        "error",
        "A row holds more edges than its fanout.",
        "Check the fanouts, and that `like` names the sampler's rule for what a hop expands.",
    ),
    Entry(
        "fanout-short",
        "error",
        "A row holds fewer edges than its fanout, though more were eligible.",
        "Pass `exclude`, `seed_times` or `strategy` if the sampler had reason to skip edges.",
    ),
    Entry(
        "missing-edge",
        "error",
        "An induced subgraph, or a layer of LABOR or LADIES, lacks an edge that its rule requires.",
        "Pass `exclude` if edges were left out on purpose, or name the right `scheme`.",
    ),
    Entry(
        "repeated-edge",
        "error",
        "A row draws one edge twice without replacement. Parallel edges are no fault.",
        "Pass `replace=True` if the sampler is meant to.",
    ),
    Entry(
        "missing-seed",
        "error",
        "A seed has no row, so outputs and labels no longer line up.",
        "Keep every seed, even one with no edges.",
    ),
    Entry(
        "zero-weight-edge",
        "error",
        "A draw by weight took an edge of weight 0. PyG may, but only to fill a row.",
        "Check that the weights reach the sampler: DGL ignores a misspelt `prob=`.",
    ),
    Entry(
        "not-top-ranked",
        "error",
        "`topk` or `recent` left out an edge that ranks above one it drew. A tie is no fault.",
        "Sort each row's eligible edges, highest first, before cutting it to the fanout.",
    ),
    Entry(
        "target-leak",
        "error",
        "An edge to predict also carries messages: as given, reversed, or under its reverse type. "
        "An error if it is scored, a warning if it is trained on, and a note if it is a rating "
        "that no message carries. With seed times, earlier history is no leak.",
        "Exclude the targets and their reverses, or split with `disjoint_train_ratio`.",
    ),
    Entry(
        "held-out-leak",
        "error",
        "A validation or test edge carries messages, or is trained on. Or a batch holds one of "
        "`held_out_nodes`.",
        "`wb.audit_split` names the cause: pass `rev_edge_types` or `is_undirected`, "
        "or deduplicate before splitting.",
    ),
    Entry(
        "wrong-link-ends",
        "error",
        "A link's score reads one of its ends twice, or only one.",
        "Read the source's row and the destination's.",
    ),
    Entry(
        "label-leak",
        "error",
        "The answer is among the model's inputs: a seed's own label or a held-out one flows into "
        "them, or a feature is a function of the label.",
        "Drop that feature, or blank it for the seeds and for every held-out node.",
    ),
    Entry(
        "future-edge",
        "error",
        "An edge is later than the seed it descends from. Ties follow the convention. "
        "Or a memory holds events before they are scored, or training comes after the evaluation.",
        "Bound every hop by its root seed's time.",
    ),
    Entry(
        "shifted-labels",
        "error",
        "PyG sampled negatives twice, so the labels are 0, 1 and 2, and old negatives carry 1.",
        "Sample negatives in the split or in the loader, not in both.",
    ),
    Entry(
        "false-negative",
        "warning",
        "A pair labelled as negative is an edge.",
        "A small share is usual with uniform negatives. Strict sampling avoids it.",
    ),
    Entry(
        "unsupported-loader",
        "error",
        "The workbench cannot read this loader or its batches. That is its own limit, and no sign "
        "of a fault in them.",
        "Pass `graph=`, or give each batch to `wb.audit` as plain arrays.",
    ),
)

_TRAINING = (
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
        "nothing-checked",
        "warning",
        "No batch of a sampling loader was seen, so the report says nothing of the job.",
        "Iterate what `watch` returned, or run the loop inside `record`.",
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
        "A node is in two parts of a split, such as the train and the test mask. Or a metric mixes "
        "trained and untrained nodes, or a run scores only what it trained on.",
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
        "The graph or the seeds have times, but the loader does not sample by them.",
        "If the task is to predict the future, bound each batch by its seeds' times.",
    ),
)

_MODELS = (
    Entry(
        "loss-on-neighbors",
        "warning",
        "The loss uses the labels of nodes that are not seeds. An error if some are held out.",
        "Cut the output and the labels to the seeds. On a subgraph, mask the loss.",
    ),
    Entry(
        "wrong-id-space",
        "error",
        "Positions in one table are looked up in another, such as a batch's in the whole graph's.",
        "Gather the graph's rows by the batch's global ids, and index a batch by its local ids.",
    ),
    Entry(
        "wrong-mode",
        "warning",
        "Dropout or batch statistics are live while the model is scored, or off while it trains.",
        "Call `model.eval()` before scoring, and `model.train()` at the start of each epoch.",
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
        "The model, the loss or a recorded job raised an error whose cause is not known.",
        "The finding shows its line and values. If the model was called wrongly, pass `forward=`.",
    ),
)

_SAMPLERS = (
    Entry(
        "biased-draws",
        "error",
        "A neighbor, or a set of neighbors, is drawn more or less often than its exact chance.",
        "Check the bounds of each random integer, and how weights become chances.",
    ),
    Entry(
        "correlated-draws",
        "error",
        "Draws that should be independent move together: across rows, calls, hops or states.",
        "Seed one generator from `random_state`, once, and take new numbers for every row.",
    ),
    Entry(
        "not-reproducible",
        "error",
        "Two runs with one random state give different edges, or the same in another order.",
        "Draw only from a generator that `random_state` seeds.",
    ),
    Entry(
        "sampler-crashed",
        "error",
        "A valid input raised an exception, killed the process or hung. Only a warning for an "
        "exception on an unusual input, such as a fanout of 0.",
        "Run `report.counterexample.script()`. For a sampler that is only slow, raise `timeout`.",
    ),
    Entry(
        "accepts-bad-seed",
        "warning",
        "A seed that is not in the graph returns a batch or kills the process.",
        "Check the range of the seeds, and raise an exception.",
    ),
)

GROUPS: dict[str, tuple[Entry, ...]] = {
    "Inputs": _INPUTS,
    "Files and graphs": _GRAPHS,
    "Pipelines": _PIPELINES,
    "Errors from frameworks": _ERRORS,
    "Batches and splits": _BATCHES,
    "Features, labels and epochs": _TRAINING,
    "Models": _MODELS,
    "Samplers": _SAMPLERS,
}
CATALOGUE = {entry.code: entry for entries in GROUPS.values() for entry in entries}
