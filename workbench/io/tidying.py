"""Make a block of text into plain rows: empty every line that is none, and mend stray quotes."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

from workbench.findings import SourceLine
from workbench.io import skipping
from workbench.io.files import unreadable
from workbench.io.headers import flat
from workbench.io.heading import is_sure_header
from workbench.io.layout import Layout, comment_pattern
from workbench.io.separators import SPACES, split
from workbench.io.skipping import Remark, Remarks

BOM = "\ufeff"

_QUOTED = r'(?<![^\n\t ,;|])(?P<quoted>"(?:[^"]|"")*")'
_RULE = r"\n(?=.*---)[-+: \t,;|]+(?=\n)"


class Tidier:
    """One block. Its lines keep their numbers; ``number`` is that of the line before it.

    Each pattern runs only if a quick search says that it may match.
    """

    def __init__(
        self, path: Path, layout: Layout, number: int, text: str, remarks: Remarks
    ) -> None:
        self._path, self._layout, self._number, self._remarks = path, layout, number, remarks
        self._text = f"\n{text}\n"

    def tidy(self) -> str:
        separator, marks = self._layout.separator, self._layout.marks
        if self._layout.header_line:
            self._find_more_headers([name for name in self._layout.header or () if name])
        self._text = self._text.replace(BOM, "").replace("\x1a", "")
        if '"' in self._text:
            self._mend_quotes()
        self._skip_comments()
        self._replace(_RULE, partial(self._skip, skipping.RULE), "---")
        self._replace(r'\n(?:""|[ \t,;|])+(?=\n)', "\n", "\n ", "\n\t", f"\n{separator}", '\n""')
        if separator == SPACES:
            self._replace(r"(?<![ \t])[ \t]++# .*", "", *{"#"} & {*marks})
            self._replace(r"\t", " ", "\t")
            self._replace("  +", " ", "  ")
            return self._text.replace("\n ", "\n").replace(" \n", "\n")
        self._replace(f'{re.escape(separator)} +(?=")', separator, f'{separator} "')
        return self._text.replace(separator, delimiter_of(self._layout))

    def _replace(self, pattern: str, by: str | Callable[[re.Match[str]], str], *hints: str) -> None:
        """Replace what stands outside quoted values."""
        if not any(hint[-1] in self._text and hint in self._text for hint in set(hints)):
            return
        if '"' in self._text or callable(by):
            self._text = re.sub(
                f"{_QUOTED}|{pattern}" if '"' in self._text else pattern,
                lambda found: found[0] if found.lastgroup else by(found) if callable(by) else by,
                self._text,
            )
        else:
            self._text = re.sub(pattern, by, self._text)

    def _line(self, found: re.Match[str]) -> SourceLine:
        number = self._number + found.string.count("\n", 0, found.start() + 1)
        return SourceLine(str(self._path), number, found[0].strip(f"\n{BOM}")[:200])

    def _skip(self, remark: Remark, found: re.Match[str]) -> str:
        self._remarks.add(remark, partial(self._line, found))
        return "\n" * found[0].startswith("\n")

    def _find_more_headers(self, names: list[str]) -> None:
        """Exports that were joined each bring a header, maybe quoted or in another letter case."""
        separator, own = self._layout.separator, [*map(flat, names)]

        def judge(found: re.Match[str]) -> str:
            row = split(found[0][1:], separator)
            if (cells := [flat(cell) for cell in row if cell]) == own:
                return self._skip(skipping.HEADER, found)
            if found[0].startswith(BOM) and is_sure_header(row):
                line, problem = self._line(found), "begins a second table, with other columns."
                raise unreadable(self._path, problem, line=line.line, text=line.text)
            if sorted(cells) == sorted(own):
                self._remarks.add(skipping.OTHER_HEADER, partial(self._line, found))
            return found[0]

        self._replace(f"{BOM}.*", judge, BOM)
        if max(names, key=len, default="\n").lower() in self._text.lower():
            name, gap = "|".join(map(re.escape, names)), rf'["\t {re.escape(separator)}]*+'
            only_names = f"(?i:{gap}(?:(?:{name}){gap}){{{len(names)}}})"
            line = f"{only_names}|{re.escape(self._layout.header_line)}"
            self._replace(rf"\n(?:{line})(?=\n)", judge, "\n")

    def _skip_comments(self) -> None:
        remark_on, marks = lru_cache(self._remark_on), self._layout.marks

        def judge(found: re.Match[str]) -> str:
            return self._skip(remark, found) if (remark := remark_on(found[0][1:])) else found[0]

        self._replace(rf"\n{comment_pattern(marks)}.*", judge, *marks)

    def _remark_on(self, line: str) -> Remark | None:
        if not self._layout.is_comment(line):
            return None
        return skipping.DOUBTFUL_COMMENT if self._layout.may_be_row(line) else skipping.COMMENT

    def _mend_quotes(self) -> None:
        """Find whole rows with a quote that does not enclose its cell.

        Between tabs it is text, as such files seldom quote. Elsewhere it may open a long value.
        """
        if len(self._layout.separator) > 1:
            return
        gap = re.escape(self._layout.separator)
        row = rf"[^{gap}\n]*+(?:{gap}[^{gap}\n]*+){{{self._layout.width - 1}}}"
        is_tabs = self._layout.separator == "\t"
        stray = r'"(?!(?:[^"\t\n]|"")*+" *[\t\n])' if is_tabs else r'"(?:[^"\n]|"")*+\n'
        pattern = rf"\n(?=(?:.*{gap})?{stray}){row}(?=\n+(?:{row}\n|[#%]|\Z))"

        def mend(found: re.Match[str]) -> str:
            if not is_tabs:
                if found[0].count('"') % 2:
                    self._remarks.add(skipping.SWALLOWING_QUOTE, partial(self._line, found))
                return found[0]
            self._remarks.add(skipping.STRAY_QUOTE, partial(self._line, found))
            return "\n" + "\t".join(map(_as_text, found[0][1:].split("\t")))

        self._text = re.sub(pattern, mend, self._text)


def delimiter_of(layout: Layout) -> str:
    """Return the one byte that stands between cells once a block is tidy."""
    return layout.separator if len(layout.separator.encode()) == 1 else "\t"


def _as_text(cell: str) -> str:
    is_quoted = re.fullmatch(r'"(?:[^"]|"")*" *', cell)
    return cell if is_quoted or '"' not in cell else '"{}"'.format(cell.replace('"', '""'))
