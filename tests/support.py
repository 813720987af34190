"""Helpers that tests in every folder share."""

import pytest

import workbench as wb


def refused(code, function, *args, **kwargs):
    """Assert that the call raises the finding ``code``, and return that finding."""
    with pytest.raises(wb.WorkbenchError) as caught:
        function(*args, **kwargs)
    assert code in caught.value.report.codes, caught.value
    return caught.value.report[code]
