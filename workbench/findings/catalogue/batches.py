"""Findings about a sampled batch or a split."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = (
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
        "With seed times, earlier history is no leak.",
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
        "future-edge",
        "error",
        "An edge is later than the seed it descends from. Ties follow the convention. "
        "In a split, a warning that training edges are later than held-out ones.",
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
