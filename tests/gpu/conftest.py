"""With a GPU and CuPy these tests run on it. Without, they run on ``host_cupy``, or are skipped.

They need no Jupyter: ``python -m pytest tests/gpu``. For torch's stand-in, see ``host_cuda``.
"""

import shutil
import sys
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import pytest

from tests.gpu.host_cupy import HostCupy


@cache
def real_cupy():
    try:
        import cupy

        return cupy if cupy.cuda.runtime.getDeviceCount() else None
    except (ImportError, RuntimeError):
        return None


@pytest.fixture
def cupy():
    """CuPy itself, for what only a GPU can show."""
    return real_cupy() or pytest.skip("no GPU")


@pytest.fixture(scope="session")
def host_cupy(tmp_path_factory):
    if sys.platform == "win32" or not shutil.which("c++"):
        pytest.skip("no C++ compiler")
    return HostCupy(tmp_path_factory.mktemp("kernels"))


@pytest.fixture(scope="module")
def xp(request):
    """CuPy, or else its stand-in."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", real_cupy() or request.getfixturevalue("host_cupy"))
        yield sys.modules["cupy"]


@pytest.fixture
def device(xp):
    """torch's GPU, which may be that of ``host_cuda``."""
    torch = pytest.importorskip("torch")
    return torch.device("cuda", 0) if torch.cuda.is_available() else pytest.skip("no GPU")


@pytest.fixture
def on_gpu(xp):
    """A context that gives the GPU's device. Where torch has none, its CPU is taken for one."""
    torch = pytest.importorskip("torch")
    from workbench.adapters.torch import sharing

    if xp is real_cupy() and not torch.cuda.is_available():
        pytest.skip("torch was built without CUDA")

    @contextmanager
    def context():
        with pytest.MonkeyPatch.context() as patch:
            if not torch.cuda.is_available():
                patch.setattr(sharing, "usable_gpu", lambda device: 0)
                patch.setattr(sharing, "torch_device", lambda gpu: torch.device("cpu"))
                patch.setattr(
                    torch.cuda, "current_stream", lambda gpu: SimpleNamespace(cuda_stream=0)
                )
            yield sharing.torch_device(0)

    return context
