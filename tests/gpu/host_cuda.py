"""Give a torch that was built for the CPU the device of ``host_cuda.cpp``, for one whole process.

    python -m tests.gpu.host_cuda -m pytest tests/gpu
    python -m tests.gpu.host_cuda train.py

It shows what is moved, mixed up and waited for. It cannot show streams, noise or speed, and it
has no sparse tensors.
"""

import ctypes
import hashlib
import runpy
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

SOURCE = Path(__file__).with_suffix(".cpp")
is_installed = False


def built(torch):
    """Return the library, which is kept in the environment whose torch it is built for."""
    digest = hashlib.sha256(SOURCE.read_bytes() + version("torch").encode()).hexdigest()[:12]
    if not (library := Path(sys.prefix, f"host-cuda-{digest}.so")).exists():
        flags = ["-std=c++20", "-w", "-shared", "-fPIC", f"-I{torch}/include"]
        links = [f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib:{sys.prefix}/lib", "-ltorch_cpu"]
        subprocess.run(["c++", *flags, SOURCE, "-o", library, *links, "-lc10"], check=True)
    return library


def install():
    """torch looks for its devices once, so this must come before it is imported."""
    global is_installed
    assert "torch" not in sys.modules
    folder = Path(find_spec("torch").origin).parent
    if any(folder.glob("lib/*torch_cuda*")):
        print("This torch has a CUDA of its own, so it gets no stand-in.", file=sys.stderr)
        return
    device, is_installed = ctypes.CDLL(str(built(folder))), True
    import torch

    generator, stream = torch.Generator(), SimpleNamespace(cuda_stream=0)
    device.draw_from(ctypes.c_void_p(generator._cdata))
    vars(torch.cuda).update(
        _initialized=True,
        _is_in_bad_fork=lambda: False,
        _exchange_device=lambda index: 0,
        _maybe_exchange_device=lambda index: 0,
        default_generators=(generator,),
        is_available=lambda: True,
        is_bf16_supported=lambda *_, **__: True,
        is_current_stream_capturing=lambda: False,
        device_count=lambda: 1,
        current_device=lambda: 0,
        get_device_name=lambda device=None: "A stand-in for a GPU",
        current_stream=lambda device=None: stream,
        synchronize=lambda device=None: None,
        set_sync_debug_mode=lambda mode: device.warn_of_waits(mode == "warn"),
    )
    torch.cuda.random.current_device = torch.cuda.current_device
    torch.cuda.random.device_count = torch.cuda.device_count

    def new_storage(kind, *size, **options):
        if str(options.get("device")).startswith("cuda"):
            return torch.empty(size or 0, dtype=torch.uint8, device="cuda").untyped_storage()
        return torch._C.StorageBase.__new__(kind, *size, **options)

    torch.UntypedStorage.__new__ = new_storage
    _add_gru_cell(torch)


def _add_gru_cell(torch):
    """A GPU has one kernel for a GRU's step, which the CPU lacks."""

    def forward(inputs, hidden, state, input_bias=None, hidden_bias=None):
        if input_bias is not None:
            inputs, hidden = inputs + input_bias, hidden + hidden_bias
        (r, z, n), (hr, hz, hn) = inputs.chunk(3, 1), hidden.chunk(3, 1)
        r, z = (r + hr).sigmoid(), (z + hz).sigmoid()
        new = (n + r * hn).tanh()
        return new + z * (state - new), torch.cat([r, z, new, hn, state], 1)

    def backward(grad, workspace, has_bias):
        r, z, new, hn, state = workspace.chunk(5, 1)
        of_new, of_z = grad * (1 - z) * (1 - new * new), grad * (state - new) * z * (1 - z)
        of_r = of_new * hn * r * (1 - r)
        gates = torch.cat([of_r, of_z, of_new], 1), torch.cat([of_r, of_z, of_new * r], 1)
        return *gates, grad * z, *(gate.sum(0) if has_bias else None for gate in gates)

    torch.library.impl("aten::_thnn_fused_gru_cell", "cuda", forward)
    torch.library.impl("aten::_thnn_fused_gru_cell_backward", "cuda", backward)


if __name__ == "__main__":
    from tests.gpu import host_cuda

    host_cuda.install()
    is_module = sys.argv[1] == "-m"
    del sys.argv[: 1 + is_module]
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.path.insert(0, str(Path(sys.argv[0]).parent))
        runpy.run_path(sys.argv[0], run_name="__main__")
