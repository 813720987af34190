"""A stand-in for CuPy that runs on the host, and is at least as strict.

Its arrays do not mix with NumPy's, as a device's do not. ``RawModule`` builds the real kernel
source with the C++ compiler over ``shim.h``. Every call is noted in ``calls``, so that a test can
hold them to the real CuPy's signatures, and every wait for the device in ``reads``.
"""

import ctypes
import os
import re
import subprocess
import weakref
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.gpu import host_cuda

SHIM = Path(__file__).with_name("shim.h")
GUARD, JUNK = 16, 0x5A
WAITING = {"unique", "nonzero", "flatnonzero", "bincount", "count_nonzero"}
"""CuPy waits for the device in these, to learn the size of the result."""
CAPSULES_POINTER = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
MOST_BLOCKS = 3
"""A kernel covers its items with any grid, and a small one is quick here."""


def kernel_names(code):
    return re.findall(r"^KERNEL (\w+)\(", code, re.MULTILINE)


def unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("A host array was passed where CuPy needs one on the device.")
    if isinstance(value, tuple | list):
        return type(value)(map(unwrapped, value))
    return value.host if isinstance(value, DeviceArray) else value


def wrapped(value):
    if isinstance(value, tuple | list):
        return type(value)(map(wrapped, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


class Call:
    """One of NumPy's functions or methods, on device arrays."""

    def __init__(self, name, function, bound=0):
        self.name, self.function, self.bound = name, function, bound

    def __call__(self, *args, **kwargs):
        HostCupy.calls.add((self.name, self.bound + len(args), tuple(kwargs)))
        if self.name in WAITING:
            HostCupy.reads.append(1)
        kwargs = {name: unwrapped(value) for name, value in kwargs.items()}
        return wrapped(self.function(*unwrapped(args), **kwargs))

    @property
    def at(self):
        return Call(f"{self.name}.at", self.function.at)


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    device = SimpleNamespace(id=0)

    def __init__(self, host):
        self.host, self.data = host, SimpleNamespace(ptr=host.ctypes.data if host.size else 0)
        for name in ("dtype", "shape", "ndim", "strides", "itemsize", "nbytes"):
            setattr(self, name, getattr(host, name))

    @property
    def __cuda_array_interface__(self):
        return {"shape": self.shape, "typestr": self.dtype.str, "version": 3}

    def __dlpack__(self, **options):
        capsule = self.host.__dlpack__()
        device_type = CAPSULES_POINTER(capsule, b"dltensor") + 8
        ctypes.c_int32.from_address(device_type).value = self.__dlpack_device__()[0]
        return capsule

    def __dlpack_device__(self):
        """To torch it is on the GPU, if that has its stand-in too."""
        return 2 if host_cuda.is_installed else 1, 0

    def set(self, values):
        assert values.dtype == self.dtype and values.shape == self.shape
        HostCupy.calls.add(("ndarray.set", 2, ()))
        self.host[...] = values

    def get(self):
        HostCupy.reads.append(self.host.size)
        return self.host.copy()

    def tolist(self):
        return self.get().tolist()

    def __array__(self, *args, **kwargs):
        raise TypeError("A device array was turned into a host array implicitly.")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return Call(ufunc.__name__, getattr(ufunc, method))(*inputs, **kwargs)

    def __getattr__(self, name):
        if name.startswith("__") or not hasattr(self.host, name):
            raise AttributeError(name)
        return Call(f"ndarray.{name}", getattr(self.host, name), bound=1)

    def __getitem__(self, key):
        return wrapped(self.host[unwrapped(key)])

    def __setitem__(self, key, value):
        self.host[unwrapped(key)] = unwrapped(value)

    def __len__(self):
        return len(self.host)

    def __int__(self):
        return int(self.get())

    def __bool__(self):
        return bool(self.get())


class Stream:
    """Work is done at once, unless it is being captured."""

    ptr, captured = 0, None

    def __init__(self, non_blocking=False):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def synchronize(self):
        HostCupy.reads.append(0)

    def begin_capture(self):
        Stream.captured = []

    def end_capture(self):
        launches, Stream.captured = Stream.captured, None
        return SimpleNamespace(launch=lambda stream: [launch() for launch in launches])


Stream.null = Stream()


class HostCupy:
    calls = set()  # noqa: RUF012
    reads = []  # noqa: RUF012
    """The number of values that each wait for the device has copied to the host."""
    ndarray = DeviceArray
    cuda = SimpleNamespace(
        runtime=SimpleNamespace(
            getDevice=lambda: 0, getDeviceCount=lambda: 1, memGetInfo=lambda: (2**30, 2**31)
        ),
        get_current_stream=Stream,
        Stream=Stream,
        Device=nullcontext,
    )

    def __init__(self, folder):
        self.folder, self.launched = folder, []

    def __getattr__(self, name):
        member = getattr(np, name)
        return Call(name, member) if callable(member) and not isinstance(member, type) else member

    def asarray(self, values, dtype=None):
        if isinstance(values, DeviceArray):
            return values.astype(dtype or values.dtype, copy=False)
        return DeviceArray(np.array(values, dtype=dtype))

    def from_dlpack(self, tensor):
        if tensor.is_cpu:
            return DeviceArray(tensor.numpy())
        view = tensor.__cuda_array_interface__ | {"version": 3}
        view["data"] = tensor.data_ptr() or id(self), False
        return DeviceArray(np.asarray(SimpleNamespace(__array_interface__=view, owner=tensor)))

    def get_default_memory_pool(self):
        return SimpleNamespace(free_all_blocks=lambda: None)

    def empty(self, length, dtype):
        """Junk, between two bands that a kernel must leave alone."""
        assert Stream.captured is None, "Memory was allocated during a capture."
        margin = GUARD * np.dtype(dtype).itemsize
        whole = np.full(length * np.dtype(dtype).itemsize + 2 * margin, JUNK, np.uint8)
        weakref.finalize(inner := whole[margin:-margin].view(dtype), _check_bands, whole, margin)
        return DeviceArray(inner)

    def RawModule(self, *, code, options):
        assert "--fmad=false" in options
        library = self.folder / f"kernels-{len(list(self.folder.iterdir()))}.so"
        exports = "".join(f"\nEXPORT({name})" for name in kernel_names(code))
        flags = ["-std=c++17", "-O1", "-ffp-contract=off", "-U_FORTIFY_SOURCE", "-shared", "-fPIC"]
        command = ["c++", *flags, "-include", SHIM, "-o", library, "-x", "c++", "-"]
        subprocess.run(command, input=code + exports, text=True, check=True)
        built = ctypes.PyDLL(str(library))  # which keeps the GIL, as its threads are static
        return SimpleNamespace(get_function=lambda name: partial(self._launch, built, name))

    def _launch(self, library, name, grid, block, arguments):
        assert 0 < grid[0] < 2**31 and block == (256,)
        signature = library[f"signature_{name}"]
        signature.restype = ctypes.c_char_p
        spelled, values = zip(*map(as_argument, arguments), strict=True)
        for given, wanted in zip(spelled, signature().decode().split(), strict=True):
            assert given == wanted or (given, wanted[0]) == ("null", "*"), name
        addresses = (ctypes.c_char_p * len(values))(*values)
        blocks = min(grid[0], MOST_BLOCKS)
        launch = partial(library[f"run_{name}"], blocks, addresses)
        self.launched.append(name)
        launch() if Stream.captured is None else Stream.captured.append(launch)


def _check_bands(whole, margin):
    if (whole[:margin] != JUNK).any() or (whole[-margin:] != JUNK).any():
        os.abort()  # an error in a finalizer would only be printed


def as_argument(value):
    """Return the type that CuPy would pass, and its bytes."""
    if isinstance(value, DeviceArray):
        return f"*{value.dtype.str[1:]}", np.uint64(value.data.ptr).tobytes()
    if value is None:
        return "null", bytes(8)
    assert value.size == 1
    return value.dtype.str[1:], value.tobytes()
