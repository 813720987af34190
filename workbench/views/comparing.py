"""The banner of a comparison, with the list of the edges that differ."""

from workbench.engine.comparison import compare, differences
from workbench.engine.samples import Hop, Sample
from workbench.findings.words import plural
from workbench.views.scene.marks import Marks
from workbench.views.scene.paging import page_at
from workbench.views.scene.types import Chip, ShownComparison

PAGE = 6


def count_differences(a: Sample, b: Sample) -> list[int]:
    return [sum(len(part.positions) for part in side.values()) for side in differences(a, b)]


def difference_at(a: Sample, b: Sample, number: int) -> tuple[int, Hop, int]:
    """Return the side, the hop and the position of a difference. They go hop by hop, A first."""
    sides = differences(a, b)
    for (hop, edge_type), side in sorted((key, n) for n, own in enumerate(sides) for key in own):
        positions = sides[side][hop, edge_type].positions
        if number < len(positions):
            return side, (a, b)[side].hops[hop][edge_type], int(positions[number])
        number -= len(positions)
    raise IndexError(number)


def shown_comparison(*both: Marks) -> ShownComparison:
    a, b = (marks.window.sample for marks in both)
    comparison, counts, asked = (
        compare(a, b),
        count_differences(a, b),
        both[0].window.view.difference,
    )
    current = asked if asked is not None and asked < sum(counts) else None
    page = page_at(current or 0, PAGE, sum(counts))

    def chip(number: int) -> Chip:
        side, hop, position = difference_at(a, b, number)
        marks = both[side]
        return {
            **marks.draw(hop, *hop.rows.cell_of(position)),
            "click": {"type": "difference", "number": number},
            "label": f"{'AB'[side]}, hop {hop.number + 1}, {marks.spell_draw(hop, position)}",
            "details": marks.difference(hop, position)[1][0],
            "status": "drawn" if number == current else "",
        }

    summary = f"Hop by hop, only A has {plural(counts[0], 'edge')}, and only B has {counts[1]:,}."
    moved = sum(
        int((part.elsewhere >= 0).sum()) for side in differences(a, b) for part in side.values()
    )
    if moved:
        summary += f" The other side holds {moved:,} of them in another hop, or fewer times."
    return {
        "verdict": comparison.verdict,
        "facts": [(fact.name, fact.a, fact.b) for fact in comparison.facts],
        "summary": summary if sum(counts) else "",
        "count": sum(counts),
        "current": current,
        "differences": [chip(number) for number in range(page["start"], page["stop"])],
    }
