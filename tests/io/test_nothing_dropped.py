"""No row of a table is lost or misread without a finding, and every guess can be overruled."""

import datetime

import numpy as np
import openpyxl
import pytest

import workbench as wb
from tests.io.support import pairs, warnings_of
from tests.support import refused
from workbench.io import delimited


def fixed(read, content, found, number=0):
    return read(content, **found.fixes[number].settings)


@pytest.mark.parametrize("last", ["7,8", "al,bo"])
@pytest.mark.parametrize("mark", "#%")
@pytest.mark.parametrize("header", ["source,target", "node1,node2"])
def test_ids_may_begin_with_a_comment_mark_whatever_the_last_row(read, header, mark, last):
    rows = [row for n in range(50) for row in (f"{mark}tag{n},{n}", f"{n},{n + 1}")]
    assert read("\n".join([header, *rows, last])).num_edges == 101


@pytest.mark.parametrize(
    ("content", "line"),
    [("#a,1\n1,2\n2,3\n", 1), ("1,2\n#a,1\n2,3\n", 2), ("src,dst\nal,bo\n% up,al\nbo,cy\n", 3)],
)
def test_a_comment_that_could_be_a_row_is_a_warning_and_can_be_read(read, content, line):
    [found] = [note for note in warnings_of(read(content)) if note.code == "skipped-lines"]
    assert found.evidence.source.line == line
    assert fixed(read, content, found).num_edges == 3


def test_plain_comments_and_repeated_headers_are_counted(read):
    graph = read("src,dst\n1,2\n# one\n#3,4\nsrc,dst\n2,3\n")
    skipped = {
        note.message: note.evidence.count for note in graph.notes if note.code == "skipped-lines"
    }
    assert skipped == {
        "Skipped comments among the rows, on lines 3 and 4 of edges.csv.": 2,
        "Skipped line 5 of edges.csv, where the header stands again.": 1,
    }
    assert not warnings_of(graph)


def test_the_separator_and_the_comment_mark_can_be_given(read):
    assert pairs(read("a,b~c\n!no\n#d~a,b\n", sep="~", comment="!")) == [
        ("a,b", "c"),
        ("#d", "a,b"),
    ]
    assert pairs(read("src,dst\n#al,bo\nbo,cy\n", comment="#")) == [("bo", "cy")]
    for sep in ("§", " -> ", r"\s+"):
        assert pairs(read("1 2\n2 3\n".replace(" ", sep.replace(r"\s+", " \t")), sep=sep)) == [
            (1, 2),
            (2, 3),
        ]


@pytest.mark.parametrize(
    "options",
    [{"sep": ""}, {"sep": 3}, {"encoding": "klingon"}, {"encoding": "hex"}, {"comment": True},
     {"sheet": "a"}, {"day_first": "yes"}, {"skip_bad_rows": 2}, {"verify": True}],
)  # fmt: skip
def test_a_keyword_that_is_wrong_or_cannot_apply_is_refused(read, options):
    assert refused("invalid-argument", read, "1,2\n", **options).evidence.argument in options
    refused("invalid-argument", wb.load, [(1, 2)], **options)


@pytest.mark.parametrize("between", ["\n", ""])
@pytest.mark.parametrize("second", ["source,target", '"Source","Target"'])
def test_two_exports_joined(read, between, second):
    graph = read(f"\ufeffsource,target\nal,bo{between}\ufeff{second}\nbo,cy\n")
    assert pairs(graph) == [("al", "bo"), ("bo", "cy")]
    assert read("\ufeff1,2\n\ufeff2,3\n").names.tolist() == [1, 2, 3]
    found = refused("unreadable-file", read, "source,target\n1,2\n\ufefftarget,source\n3,4\n")
    assert "Line 3" in found.message and "other columns" in found.message


@pytest.mark.parametrize(
    "notes", [['"5 in', "x", 'disk"'], ['"open', "x", '"a" b'], ["x", "y", '"z']]
)
def test_stray_quotes_between_tabs_are_text(read, notes):
    rows = [f"{n}\t{n + 1}\t{note}\n" for n, note in enumerate(notes)]
    assert read("src\tdst\tnote\n" + "".join(rows)).edge_data["note"].tolist() == notes
    names = read("".join(f"{note}\tal\n" for note in notes), header=False, src=0, dst=1)
    assert pairs(names) == [(note, "al") for note in notes]


def test_real_quoting_is_kept_and_doubtful_quoting_is_a_warning(read):
    graph = read('src\tdst\tnote\n1\t2\t"a\tb\nc"\n2\t3\t"say ""hi"""\n3\t4\t"d\ne"\n')
    assert graph.edge_data["note"].tolist() == ["a\tb\nc", 'say "hi"', "d\ne"]
    assert not warnings_of(read('src,dst,note\n1,2,"a\nb"\n2,3,c\n'))
    [found] = warnings_of(read('src,dst,note\n1,2,"a\n2,3,b\n3,4,c"\n'))
    assert found.evidence.source.line == 2


@pytest.mark.parametrize(("encoding", "sep"), [("cp1252", ";"), ("utf-16", "\t")])
def test_excels_encodings_are_offered_and_never_guessed(read, write, encoding, sep):
    content = f"from{sep}to\r\nZoë{sep}José\r\n".encode(encoding)
    found = refused("unreadable-file", read, content)
    assert [fix.settings["encoding"] for fix in found.fixes] == ["cp1252", "utf-16"]
    nodes = write(f"id{sep}age\nJosé{sep}3\nZoë{sep}4\n".encode(encoding), "nodes.csv")
    graph = read(content, encoding=encoding, nodes=nodes)
    assert pairs(graph) == [("Zoë", "José")] and graph.node_data["age"].tolist() == [3, 4]
    gml = 'graph [ node [ id 0 label "Zoë" ] edge [ source 0 target 0 ] ]'.encode(encoding)
    assert read(gml, encoding=encoding).names.tolist() == ["Zoë"]


BAD = "src,dst,weight,time\n1,2,1,5\n,3,1,5\n2,3\n3,4,heavy,6\n4,5,2,\n5,6,3,7\nTotal,,7,\n"


@pytest.mark.parametrize("block", [delimited.BLOCK, 16])
def test_bad_rows_are_skipped_on_request_and_named_by_line(read, monkeypatch, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    graph = fixed(read, BAD, refused("unreadable-file", read, BAD))
    assert pairs(graph) == [(1, 2), (5, 6)]
    assert (graph.weights.tolist(), graph.times.tolist()) == ([1, 3], [5, 7])
    lines = {note.evidence.source.line: note.evidence.count for note in warnings_of(graph)}
    assert lines == {3: 1, 4: 1, 5: 1, 6: 1, 8: 1}


def test_bad_rows_of_nodes_and_in_memory(read, write):
    nodes = write("id,group\n1,2\n,3\n2,1\n", "nodes.csv")
    assert "Line 3 of nodes.csv" in refused("unreadable-file", read, "1,2\n", nodes=nodes).message
    assert read("1,2\n", nodes=nodes, skip_bad_rows=True).node_data["group"].tolist() == [2, 1]
    graph = wb.load({"src": [None, 1, 2], "dst": [1, 2, None]}, skip_bad_rows=True)
    assert [note.message for note in warnings_of(graph)] == [
        f"Skipped row {row} of the dict." for row in (0, 2)
    ]
    assert not refused("unreadable-file", read, "src,dst\n,1\n,2\n", skip_bad_rows=True).fixes


def test_day_first(read):
    content = "src,dst,date\n1,2,01/02/2024\n2,3,03/04/2024\n"
    [found] = warnings_of(read(content))
    firsts = [fixed(read, content, found, number).times[0] for number in (0, 1)]
    assert firsts == [np.datetime64("2024-02-01"), np.datetime64("2024-01-02")]
    wrong = refused("invalid-times", read, "src,dst,t\n1,2,01/13/2024\n", time="t", day_first=True)
    assert "day first" in wrong.message


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(path := tmp_path / "book.xlsx")
        return path

    return workbook


def test_a_workbook_as_people_keep_it(workbook):
    day = datetime.datetime(2024, 2, 1)
    path = workbook(
        Nodes=[["id", "age"], ["007", 3], [7, 4]],
        Edges=[
            [None, "Calls, 2024"],
            [],
            [None, "From", "To", "Weight", "Date", "Note"],
            [None, "007", 7.0, 0.5, day, "a\nb"],
            [None, 7, "007", 2, day, 'c, "d"'],
            [None, "Total", None, 2.5],
        ],
    )
    assert "Line 6" in refused("unreadable-file", wb.load, path).message
    graph = wb.load(path, nodes=path, skip_bad_rows=True)
    assert pairs(graph) == [("007", "7"), ("7", "007")] and graph.weights.tolist() == [0.5, 2]
    assert graph.times[0] == np.datetime64(day) and graph.node_data["age"].tolist() == [3, 4]
    assert graph.edge_data["Note"].tolist() == ["a\nb", 'c, "d"']


def test_other_sheets_are_named_and_long_ids_are_refused(workbook):
    path = workbook(May=[[1, 2]], June=[[2, 3], [3, 4]], Long=[[2**60 + 1, 1]])
    [found] = warnings_of(wb.load(path))
    assert wb.load(path, **found.fixes[0].settings).num_edges == 2
    assert wb.load(path, sheet="may").num_edges == wb.load(path, sheet=1).num_edges == 1
    assert "'June'" in refused("invalid-argument", wb.load, path, sheet="July").message
    refused("id-precision-loss", wb.load, path, sheet="Long")


def test_a_read_me_is_passed_over_and_formulas_need_their_values(workbook):
    path = workbook(About=[["Our calls"]], People=[["id", "label"], [1, "a"]], Calls=[[1, 2]])
    fixes = refused("ambiguous-file", wb.load, path).fixes
    assert {"sheet": "Calls"} in [fix.settings for fix in fixes]
    assert wb.load(workbook(About=[["Our calls"]], Calls=[[1, 2]])).num_edges == 1
    path = workbook(Calls=[["src", "dst"], [1, 2], ["=B2", "=A2"], [2, 3]])
    assert "Line 3" in refused("unreadable-file", wb.load, path).message


def test_a_second_header_from_another_program(read):
    for header in ('"source","target"', "Source,Target"):
        assert pairs(read(f"source,target\na,b\n{header}\nc,d\n")) == [("a", "b"), ("c", "d")]
        numbered = read(f",source,target\n0,a,b\n,{header}\n0,c,d\n")  # as pandas writes it
        assert pairs(numbered) == [("a", "b"), ("c", "d")]
    assert warnings_of(read("source,target\na,b\ntarget,source\nc,d\n"))
    refused("ambiguous-file", read, "Boss,Aide\na,b\nBoss,Aide\nb,d\n")


def test_ids_as_r_and_excel_spoil_them(read):
    assert read('"from","to"\n99999,1e+05\n1e+05,100001\n').names.tolist() == [
        99999,
        100000,
        100001,
    ]
    assert "#REF!" in warnings_of(read("from,to\na,b\nb,#REF!\nb,c\n"))[0].message


@pytest.mark.parametrize(
    "content",
    ["| source | target |\n|:---|---|\n| a | b |\n| b | c |\n", "from,to\n----,--\na,b\nb,c\n"],
)
def test_a_rule_under_the_header_is_no_edge(read, content):
    graph = read(content)
    assert pairs(graph) == [("a", "b"), ("b", "c")] and "skipped-lines" in graph.report.codes


def test_the_header_that_pandas_gives_unnamed_columns(read):
    found = refused("ambiguous-file", read, content := "0,1\n10,20\n20,30\n30,10\n")
    assert pairs(fixed(read, content, found)) == [(10, 20), (20, 30), (30, 10)]
    assert not warnings_of(read("0,1\n2,3\n3,4\n"))


def test_a_point_between_semicolons_may_group_thousands(read):
    content = "source;target;weight\na;b;1.234\nb;c;12\n"
    found = refused("ambiguous-file", read, content)
    assert [fixed(read, content, found, number).weights[0] for number in (0, 1)] == [1.234, 1234]
    assert not warnings_of(read(content.replace(";", ",")))
    assert not warnings_of(read(content.replace("1.234", "0.125")))


def test_decimal_settles_every_column_of_numbers(read, write):
    content = "src;dst;weight;cost\na;b;1,234;2,500\n"
    nodes = write("id;size\na;1,500\nb;2\n", "nodes.csv")
    found = refused("ambiguous-file", read, content)
    for fix, scale in zip(found.fixes, (1, 1000), strict=False):
        graph = read(content, nodes=nodes, **fix.settings)
        read_as = graph.weights[0], graph.edge_data["cost"][0], graph.node_data["size"][0]
        assert read_as == (1234 / scale, 2500 / scale, 1500 / scale)
    [kept] = warnings_of(graph := read(content := "src;dst;cost\na;b;1.234\nb;c;12\n"))
    assert graph.edge_data["cost"].tolist() == ["1.234", "12"]
    assert fixed(read, content, kept, 1).edge_data["cost"].tolist() == [1234, 12]
    wrong = refused("unreadable-file", read, "src;dst;weight\na;b;1.5\n", decimal=",")
    assert "decimal=','" in wrong.message


NAMES, NUMBERS = "From;To\nal;bo\nbo;cy\ncy;al\n", "From;To\n1;2\n2;3\n3;1\n"


@pytest.mark.parametrize(
    ("body", "footer"),
    [
        (NAMES, "Total;3\n"),
        (NAMES, "Anzahl;3\n\n"),
        (NAMES, "Grand Total;3 rows\n"),
        (NAMES, "Count;3\nMean;1,5\n"),
        (NAMES, "3;Total\n"),
        (NAMES, "cy Total;1\nTotal;3\n"),
        (NUMBERS, "Rows;3\n"),
        ("From;To\nal;1\nbo;2\nbo;1\n", "TOTAL:;4\n"),
        ("From;To;Weight\nal;bo;1\nbo;cy;2\ncy;al;3\n", "Sum;all;6\n"),
        ("From;To;Weight\nal;bo;1\nbo;cy;2\ncy;al;3\n", "All;All;6\n"),
    ],
)
def test_a_footer_is_not_taken_for_an_edge(read, body, footer):
    found = refused("ambiguous-file", read, content := body + footer)
    assert found.evidence.source.text == footer.strip().split("\n")[-1]
    assert pairs(fixed(read, content, found)) == pairs(read(body))
    assert fixed(read, content, found, 1).num_edges == 3 + footer.strip().count("\n") + 1


@pytest.mark.parametrize(
    "content",
    [
        NAMES + "cy;7\n",
        NAMES + "di;ed\n",
        NAMES + "al;Total\nTotal;bo\n",
        NUMBERS + "4;007\n",
        "From;To\nal;1\n2;bo\ncy;di\n5;6\ned;7\nfay;gus\n",
    ],
)
def test_a_last_row_like_the_others_is_an_edge(read, content):
    assert read(content).num_edges == content.count("\n") - 1


def test_a_total_is_refused_where_it_would_be_the_only_row(read):
    refused("ambiguous-file", read, content := "al;bo\nbo;cy\nTotal;2\n")
    assert read(content, header=False, skip_bad_rows=True).names.tolist() == ["al", "bo", "cy"]


def test_totals_on_top_and_in_joined_exports(read):
    rows = "al;bo\nbo;cy\ncy;al\n" * 10
    for content in (f"From;To\nTotal;60\n{rows}{rows}", f"From;To\n{rows}Total;30\n" * 2):
        graph = fixed(read, content, refused("ambiguous-file", read, content))
        assert (graph.names.tolist(), graph.num_edges) == (["al", "bo", "cy"], 60)


def test_a_footer_is_not_taken_for_a_node(read, write):
    nodes = write("id;age\nal;1\nbo;2\ncy;3\nTotal;6\n", "nodes.csv")
    assert "Line 5 of nodes.csv" in refused("ambiguous-file", read, NAMES, nodes=nodes).message
    assert read(NAMES, nodes=nodes, skip_bad_rows=True).num_nodes == 3
    assert read(NAMES, nodes=nodes, keep_footer=True).num_nodes == 4
    assert read("From;To\nTotal;al\nal;bo\n", nodes=nodes).num_nodes == 4
