"""A save never costs the user a file."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from tests.support import refused

TINY = wb.example("tiny")
SAVERS = {
    "store": lambda: TINY.save,
    "sample": lambda: wb.sample(TINY, [0], [2]).save,
    "page": lambda: wb.sample(TINY, [0], [2]).to_html,
    "work": lambda: wb.Workbench("tiny").save,
    "script": lambda: wb.Gallery().export,
}


@pytest.fixture(params=SAVERS)
def save(request):
    return SAVERS[request.param]()


def test_only_its_own_kind_or_an_empty_file_is_replaced(save, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (own := tmp_path / "own").touch(0o600)
    (link := tmp_path / "link").symlink_to(own)
    for path in ("~/own", link):
        save(path)
    assert own.stat().st_size and own.stat().st_mode & 0o777 == 0o600 and link.is_symlink()

    (tmp_path / "edges.csv").write_text("1,2\n")
    np.savez(tmp_path / "cora.npz", x=[1])
    for name, other in SAVERS.items():
        if other().__name__ != save.__name__ or type(other().__self__) is not type(save.__self__):
            other()(tmp_path / name)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in [*before.keys() - {own, link}, tmp_path, tmp_path / "no/folder"]:
        refused("invalid-argument", save, path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_full_disk_leaves_the_earlier_file(save, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    save(path := tmp_path / "saved")
    before = path.stat()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space left") as caught:
        save(path)
    assert caught.value.report.codes == {"save-failed"}
    assert [*tmp_path.iterdir()] == [path] and os.path.samestat(path.stat(), before)


def test_the_next_save_removes_what_a_killed_one_left(tmp_path):
    code = "import os, workbench as wb; os.fsync = os._exit; wb.example('tiny').save('a.wbg')"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False)
    assert [path.suffix for path in tmp_path.iterdir()] == [".unfinished"]
    TINY.save(tmp_path / "b.wbg")
    assert os.listdir(tmp_path) == ["b.wbg"]


def test_damage_is_not_copied_into_a_new_store(tmp_path):
    TINY.save(path := tmp_path / "tiny.wbg")
    path.write_bytes(path.read_bytes().replace(TINY.weights.tobytes(), bytes(TINY.weights.nbytes)))
    assert "'weights'" in refused("unreadable-file", wb.load(path).save, tmp_path / "copy").message
