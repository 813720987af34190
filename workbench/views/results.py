"""The notebook form of a measurement: its table, and its figure under it."""

import base64
import io
import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any

from matplotlib.figure import Figure


def fanouts_label(fanouts: Any) -> str:
    return textwrap.fill(textwrap.shorten(str(fanouts), 70, placeholder="…"), 28)


def result_html(
    title: str, table: Sequence[list[str]], figure: Figure, alt: str, remarks: Sequence[str] = ()
) -> str:
    """The first row of the ``table`` is its heading."""
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    heading, *rows = table

    def line(cells: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    said = "".join(f'<div style="margin-bottom:8px">{escape(text)}</div>' for text in remarks)
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="max-width:960px;font-size:13px">'
        f'<div style="font-weight:600">{escape(title)}</div>'
        f'<table style="margin:6px 0 10px"><thead>{line(heading, "th")}</thead>'
        f"<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>{said}"
        f'<img alt="{escape(alt)}" style="width:100%;border-radius:6px" '
        f'src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"></div>'
    )
