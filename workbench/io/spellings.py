"""Unicode writes ``é`` as one character or as two. Nobody can see which, so both name one node."""

import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from workbench.io.table import Cells


def composed(cells: Cells) -> Cells:
    """Return text in the composed form (NFC): the same object, if it was so already."""
    if cells.type != pa.string():
        return cells
    accented = pc.unique(cells.filter(pc.invert(pc.string_is_ascii(cells)))).to_pylist()
    if not (old := [text for text in accented if not unicodedata.is_normalized("NFC", text)]):
        return cells
    new = pa.array([unicodedata.normalize("NFC", text) for text in old])
    return pc.coalesce(new.take(pc.index_in(cells, pa.array(old))), cells)


def one_spelling(cells: Cells, listed: Cells) -> Cells:
    """Give each name one spelling: the one ``listed``, else its only one, else the composed one."""
    forms, listed_forms = composed(cells), composed(listed)
    if forms is cells and listed_forms is listed:
        return cells
    counts = pc.value_counts(composed(pc.unique(cells)))
    twofold = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    spelled = pc.if_else(pc.is_in(forms, twofold), forms, cells)
    spelled = pc.coalesce(listed.take(pc.index_in(forms, listed_forms)), spelled)
    return pc.if_else(pc.is_in(cells, listed), cells, spelled)
