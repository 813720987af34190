"""A graph with planted classes: most edges join nodes of one class, and features hint at it."""

import numpy as np

CLASSES, WIDTH, NODES = 4, 16, 1200


def planted(nodes=NODES, edges=4000, random_state=0):
    """Return both directions of each edge, the features, the labels and the three masks."""
    rng = np.random.default_rng(random_state)
    labels = rng.permutation(nodes) % CLASSES
    src, dst = rng.integers(nodes, size=(2, 4 * edges))
    kept = (src != dst) & ((labels[src] == labels[dst]) | (rng.random(len(src)) < 0.05))
    ring = np.c_[np.argsort(labels), np.roll(np.argsort(labels), 1)]  # so that none is isolated
    pairs = np.unique(np.sort(np.r_[np.c_[src, dst][kept][:edges], ring], axis=1), axis=0).T
    features = np.eye(CLASSES, WIDTH)[labels] + rng.normal(size=(nodes, WIDTH))
    order = rng.permutation(nodes) / nodes
    masks = {
        "train_mask": order < 0.3,
        "val_mask": (order >= 0.3) & (order < 0.5),
        "test_mask": order >= 0.5,
    }
    return np.c_[pairs, pairs[::-1]].copy(), features.astype(np.float32), labels, masks


def faults(report):
    return {found.code for found in report if found.severity != "note"}


def is_clean(report, *checks):
    """No fault, and each of the checks was really made."""
    done = " ".join(report.checked)
    checks = checks or ("reads the features", "remembers", "larger batch")
    return not faults(report) and all(words in done for words in checks)


def is_whole(report):
    """Whether the edges were audited, and all the features and labels compared."""
    states = [report.coverage.get(area) for area in ("edges", "features", "labels")]
    return not faults(report) and states in (["checked"] * 3, ["partly", "checked", "checked"])
