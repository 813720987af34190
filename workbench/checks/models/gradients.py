"""Read each row's target back from the gradient of a known loss."""

import numpy as np

from workbench.graph.arrays import Array

MOST_WEIGHTS = 256
"""How many class weights are fitted beside label smoothing."""
FEWEST_ROWS = 16
"""In fewer rows, a temperature and offsets may fit a gradient by chance."""


def targets_of(outputs: Array, gradient: Array, precision: float) -> Array | None:
    """Return the targets, one row for each of ``outputs``, if a loss over classes fits.

    >>> logits = np.array([[2.0, 0, 1], [0, 1, 0]])
    >>> gradient = softmax(logits) - np.eye(3)[[2, 0]]
    >>> targets_of(logits, gradient, 1e-5).tolist()
    [[2], [0]]
    """
    outputs, gradient = outputs.astype(float), gradient.astype(float)
    if not (np.isfinite(outputs).all() and np.isfinite(gradient).all()):
        return None
    gradient, slack = gradient / np.abs(gradient).max(), min(16 * precision, 0.05)
    with np.errstate(all="ignore"):
        for fit in (_picked, _cross_entropy, _smoothed, _binary, _smoothed_with_weights, _rescaled):
            if (targets := fit(outputs, gradient, slack)) is not None:
                return targets.reshape(len(outputs), -1)
    return None


def softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def _fits(gradient: Array, expected: Array, slack: float) -> bool:
    return bool((np.abs(gradient - expected) <= slack).all())


def _picked(outputs: Array, gradient: Array, slack: float) -> Array | None:
    """``nll_loss`` pulls one entry of each row up, and leaves the others alone."""
    is_one = (np.count_nonzero(gradient, axis=1) == 1).all() and (gradient <= 0).all()
    return gradient.argmin(axis=1) if is_one and gradient.shape[1] > 1 else None


def _cross_entropy(outputs: Array, gradient: Array, slack: float) -> Array | None:
    """The gradient is softmax less the target, times a weight that each row may have."""
    if (classes := outputs.shape[1]) < 2:
        return None
    targets = gradient.argmin(axis=1)
    shape = softmax(outputs) - np.eye(classes)[targets]
    weights = np.nan_to_num((gradient * shape).sum(axis=1) / (shape**2).sum(axis=1))
    if classes == 2:  # any gradient would fit, unless a class has one weight
        weights = _weight_by_target(gradient[:, 0], shape[:, 0], targets)
    return targets if _fits(gradient, weights[:, None] * shape, slack) else None


def _smoothed(outputs: Array, gradient: Array, slack: float) -> Array | None:
    """With label smoothing, the gradient is linear in the softmax and in the target."""
    if (classes := outputs.shape[1]) < 2 or len(outputs) < 4:
        return None
    chances = softmax(outputs)
    for weight in (0.0, 1.0, 2.0, 8.0):  # a first guess, which a confident row can mislead
        for _ in range(3):
            targets = (gradient - weight * chances).argmin(axis=1)
            terms = np.c_[chances.ravel(), np.eye(classes)[targets].ravel(), np.ones(chances.size)]
            factors = np.linalg.lstsq(terms, gradient.ravel(), rcond=None)[0]
            weight = factors[0]
        if (
            factors[1] < -max(weight, 1) / 4
            and weight > 0
            and _fits(gradient.ravel(), terms @ factors, slack)
        ):
            return targets
    return None


def _smoothed_with_weights(outputs: Array, gradient: Array, slack: float) -> Array | None:
    """Off its target, a row's gradient is ``scale[target] * softmax - pull``, for each class."""
    rows, classes = outputs.shape
    if not 2 <= classes <= MOST_WEIGHTS or rows * (classes - 1) < 4 * classes or slack > 0.01:
        return None
    if not _fits(gradient.sum(axis=1), np.zeros(rows), slack):
        return None
    chances = softmax(outputs)
    for guess in (0.0, 0.1, 0.3):  # of the pulls' sum, without which a confident row misleads
        pull, tried = np.full(classes, guess / classes), None
        for _ in range(4):
            targets = (gradient + pull - pull.sum() * chances).argmin(axis=1)
            if tried is not None and np.array_equal(targets, tried):
                break
            tried, (scale, pull) = targets, _scales_and_pulls(chances, gradient, targets)
            fitted = scale[targets, None] * chances - pull
            is_off = np.arange(classes) != targets[:, None]
            if _fits(gradient[is_off], fitted[is_off], slack) and scale[targets].min() > pull.sum():
                return targets
    return None


def _scales_and_pulls(chances: Array, gradient: Array, targets: Array) -> list[Array]:
    """Fit both by least squares, through the normal equations."""
    hot = np.eye(chances.shape[1])[targets]
    chances, gradient = chances * (1 - hot), gradient * (1 - hot)
    across = -hot.T @ chances
    of_scales, of_pulls = hot.T @ (chances**2).sum(axis=1), (1 - hot).sum(axis=0)
    normal = np.block([[np.diag(of_scales), across], [across.T, np.diag(of_pulls)]])
    wanted = np.r_[hot.T @ (chances * gradient).sum(axis=1), -gradient.sum(axis=0)]
    return np.split(np.linalg.lstsq(normal, wanted, rcond=None)[0], 2)


def _rescaled(outputs: Array, gradient: Array, slack: float) -> Array | None:
    """Cross-entropy of ``outputs / temperature + offsets``.

    Off its target a row's gradient is a multiple of the softmax, so its logarithm is linear.
    """
    rows, classes = outputs.shape
    if classes < 3 or rows < FEWEST_ROWS or (gradient < 0).sum(axis=1).max() != 1:
        return None
    if not _fits(gradient.sum(axis=1), np.zeros(rows), slack):
        return None
    is_off = gradient > 1e-30
    logs, logits = (_centered(values, is_off) for values in (np.log(gradient), outputs))
    slope = (logs * logits).sum() / (logits**2).sum()
    is_fit = slope > 0 and _fits(logs, slope * logits, 4 * slack)
    return gradient.argmin(axis=1) if is_fit else None


def _centered(values: Array, mask: Array) -> Array:
    """Take the mean of each row and of each column out of the entries in ``mask``."""
    values = np.where(mask, values, 0)
    for axis in (0, 1) * 20:  # taking out the one disturbs the other, less each time
        counts = np.maximum(mask.sum(axis, keepdims=True), 1)
        values -= mask * values.sum(axis, keepdims=True) / counts
    return values


def _binary(outputs: Array, gradient: Array, slack: float) -> Array | None:
    """Each column is a logit or a probability of its own, and a 1 pulls it up."""
    targets = np.where(gradient == 0, outputs > 0.5, gradient < 0).astype(int)
    of_logits = 1 / (1 + np.exp(-outputs)) - targets
    of_chances = np.nan_to_num((outputs - targets) / (outputs * (1 - outputs)))
    for shape in (of_logits, of_chances):
        columns = zip(gradient.T, shape.T, targets.T, strict=True)
        weights = np.stack([_weight_by_target(*column) for column in columns], axis=1)
        if len(outputs) >= 4 and (weights > 0).all() and _fits(gradient, weights * shape, slack):
            return targets
    return None


def _weight_by_target(gradient: Array, shape: Array, targets: Array) -> Array:
    fitted = np.bincount(targets, gradient * shape, 2) / np.bincount(targets, shape**2, 2)
    return np.nan_to_num(fitted, nan=1)[targets]


def squared_targets(outputs: Array, gradient: Array, labels: Array, known: Array) -> Array | None:
    """Return the targets of a squared loss, whose gradient is a multiple of the residual.

    ``labels`` are the true ones, and ``known`` are rows that a wrong target might be.
    """
    if outputs.shape != labels.shape or len(outputs) < 8 or not np.isfinite(labels).all():
        return None
    outputs, gradient = outputs.astype(float), gradient.astype(float)

    def follows_labels(column: int) -> bool:
        """The labels may have been shifted and scaled."""
        terms = np.c_[outputs[:, column], labels[:, column], np.ones(len(labels))]
        wanted = gradient[:, column] / np.abs(gradient).max()
        misfit = [
            np.abs(some @ np.linalg.lstsq(some, wanted, rcond=None)[0] - wanted).max()
            for some in (terms, terms[:, ::2])
        ]
        return bool(misfit[0] < 1e-4 < 1e-2 < misfit[1])

    if all(map(follows_labels, range(outputs.shape[1]))):
        return labels
    known = known[np.argsort(known[:, 0])]
    middles = (known[1:, 0] + known[:-1, 0]) / 2
    for weight in (2 / outputs.size, 1 / outputs.size, 2 / len(outputs), 2, 1):  # mean or sum
        targets = outputs - gradient / weight
        nearest = known[middles.searchsorted(targets[:, 0])]
        if _fits(targets, nearest, 1e-5 * max(np.abs(targets).max(), np.abs(outputs).max())):
            return nearest
    return None
