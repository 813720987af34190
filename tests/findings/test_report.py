import json
import pickle

import numpy as np
import pytest

import workbench as wb
from tests.support import refused
from workbench.findings import finding
from workbench.findings.limits import require_memory
from workbench.findings.report import MAX_EVIDENCE

WARNING = finding("duplicate-seeds", "Twice.", nodes=np.array([8]), edges=np.array([[1, 2]]))
ERROR = finding("id-overflow", "<b>Big</b>", fixes=[wb.Fix("Widen", "x", {"id_dtype": "int64"})])


def test_a_report_is_sorted_worst_first_and_only_errors_spoil_it():
    assert wb.Report([WARNING]).ok
    report = wb.Report([WARNING, ERROR])
    assert not report.ok
    assert list(report) == [ERROR, WARNING]
    assert report["duplicate-seeds"] is WARNING


def test_a_report_has_no_truth_value():
    with pytest.raises(TypeError, match=r"report\.ok"):
        bool(wb.Report())


def test_only_errors_raise_and_the_exception_crosses_processes():
    wb.Report([WARNING]).raise_for_errors()
    with pytest.raises(wb.WorkbenchError, match="id-overflow") as caught:
        wb.Report([ERROR]).raise_for_errors()
    assert list(pickle.loads(pickle.dumps(caught.value)).report) == [ERROR]


@pytest.mark.parametrize("diagnostic", [WARNING, ERROR])
def test_a_finding_survives_json(diagnostic):
    assert wb.Diagnostic.from_dict(json.loads(json.dumps(diagnostic.to_dict()))) == diagnostic


def test_evidence_is_capped_but_counted():
    evidence = finding("no-neighbors", "", rows=np.arange(5000)).evidence
    assert (len(evidence.rows), evidence.count) == (MAX_EVIDENCE, 5000)


def test_html_keeps_text_as_text():
    assert "&lt;b&gt;Big" in wb.Report([ERROR])._repr_html_()


def test_the_fix_for_too_large_raises_the_limit(monkeypatch):
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", "1")
    fix = refused("too-large", require_memory, 3 * 2**30, "This").fixes[-1]
    exec(f"import os; {fix.code}")
    require_memory(3 * 2**30, "This")
