from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.graph.attributes import compare_times, read_times


@given(st.integers(-(2**63), 2**63 - 1), st.integers(-3, 3), st.floats(allow_nan=False))
def test_integers_and_floats_compare_as_python_does(whole, nudge, anything):
    for real in (float(whole + nudge), anything):
        expected = (whole > real) - (whole < real)
        assert compare_times(np.array([whole]), np.array([real]))[0] == expected
        assert compare_times(np.array([real]), np.array([whole]))[0] == -expected


@pytest.mark.parametrize(
    ("day", "order"), [("2020-01-01", 1), ("2020-01-02", -1), ("9999-01-01", -1)]
)
def test_dates_of_different_units_compare_exactly(day, order):
    just_after_midnight = np.array(["2020-01-01T00:00:00.000000001"], "M8[ns]")
    assert compare_times(just_after_midnight, np.array([day], "M8[D]"))[0] == order


def test_dates_are_read_from_python_objects_and_text():
    noon = datetime(2020, 1, 1, 12, tzinfo=UTC)
    spellings = [noon, noon.astimezone(timezone(timedelta(hours=2))), "2020-01-01T12:00"]
    assert len(set(read_times(spellings, 3, "times"))) == 1
    assert read_times([date(2020, 1, 1)], 1, "times").dtype == "M8[D]"


@pytest.mark.parametrize("missing", ["", "NaT"])
def test_a_missing_date_leaves_the_others_their_unit(missing):
    times = wb.Graph.from_edges([0, 1], [1, 0], times=["2024-03", missing]).times
    assert times.astype(str).tolist() == ["2024-03", "NaT"]
