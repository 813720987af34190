"""Answers that are nearly right. The blanks and the solutions are tried with the lessons."""

import numpy as np
import pytest

import workbench as wb
from workbench.course import check
from workbench.course.exercises import EXERCISES


def port(**options):
    return lambda graph, seeds, fanouts: wb.sample(graph, seeds, fanouts[::-1], **options)


def draw(**options):
    return lambda graph, u, v, time: wb.sample_links(graph, ([u], [v]), [-1, -1], **options)


def off_by_one(indptr, indices, rows):
    parts = [indices[indptr[row] : indptr[row + 1]] for row in rows]
    return np.cumsum([0, *map(len, parts)]), np.concatenate(parts)


@pytest.mark.parametrize(
    ("lesson", "answer", "hint"),
    [
        (2, lambda size, fanouts: size * (1 + np.cumprod(fanouts).sum()), "the seeds too"),
        (3, lambda ids, mask, x: (x[ids] * mask).sum(1) / mask.sum(1), "not nan"),
        (
            3,
            lambda ids, _, x: (x[ids] * (ids >= 0)).sum(1) / (ids >= 0).sum(1).clip(1),
            "[2, 7, 2]",
        ),
        (4, port(like="pyg"), "Keep like"),
        (4, port(like="graphlearn"), "edges out"),
        (4, port(like="graphlearn", direction="in"), "twice"),
        (5, lambda *ends: (wb.Graph.from_edges(*ends), np.arange(4, dtype="int32")), "fused"),
        (6, lambda ids: wb.Pipeline.from_seeds(ids).batch(32).shuffle(0).cast("int32"), "Shuffle"),
        (7, off_by_one, "rows [-3]"),
        (9, draw(), "not earlier"),
        (9, draw(seed_times=[0]), "lacks earlier edges"),
    ],
)
def test_a_near_miss_is_told_what_is_missing(lesson, answer, hint):
    verdict = check(lesson, answer)
    assert not verdict.solved and hint in verdict.message


def test_a_stale_sample_does_not_count():
    puzzle = wb.Workbench("tiny", seeds=[0, 3, 5], fanouts=[3])
    assert check(1, puzzle).solved
    puzzle.seeds = [99]
    assert "id-out-of-range" in check(1, puzzle).message


@pytest.mark.parametrize("lesson", EXERCISES)
def test_no_answer_makes_a_check_raise(lesson):
    assert not check(lesson, ...).solved


def test_a_message_stays_text():
    def fail(*_):
        raise ValueError("<script>")

    assert "&lt;script&gt;" in check(2, fail)._repr_html_()
