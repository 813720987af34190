"""A stand-in for CuPy that runs on the host, and is at least as strict.

Its arrays do not mix with NumPy's, as a device's do not. ``RawModule`` builds the real kernel
source with the C++ compiler over ``shim.h``. Every call is noted in ``calls``, so that a test can
hold them to the real CuPy's signatures.
"""

import ctypes
import re
import subprocess
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

SHIM = Path(__file__).with_name("shim.h")
GUARD, JUNK = 16, 0x5A5A5A5A


def kernel_names(code):
    return re.findall(r"^KERNEL (\w+)\(", code, re.MULTILINE)


def unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("A host array was passed where CuPy needs one on the device.")
    if isinstance(value, tuple | list):
        return type(value)(map(unwrapped, value))
    return value.host if isinstance(value, DeviceArray) else value


def wrapped(value):
    if isinstance(value, tuple):
        return tuple(map(wrapped, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


class Call:
    """One of NumPy's functions or methods, on device arrays."""

    def __init__(self, name, function, bound=0):
        self.name, self.function, self.bound = name, function, bound

    def __call__(self, *args, **kwargs):
        HostCupy.calls.add((self.name, self.bound + len(args), tuple(kwargs)))
        kwargs = {name: unwrapped(value) for name, value in kwargs.items()}
        return wrapped(self.function(*unwrapped(args), **kwargs))

    @property
    def at(self):
        return Call(f"{self.name}.at", self.function.at)


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, host):
        self.host, self.dtype, self.shape = host, host.dtype, host.shape

    @property
    def __cuda_array_interface__(self):
        return {"shape": self.shape, "typestr": self.dtype.str, "version": 3}

    @property
    def ndim(self):
        return self.host.ndim

    def set(self, values):
        assert values.dtype == self.dtype and values.shape == self.shape
        HostCupy.calls.add(("ndarray.set", 2, ()))
        self.host[...] = values

    def get(self):
        return self.host.copy()

    def __array__(self, *args, **kwargs):
        raise TypeError("A device array was turned into a host array implicitly.")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return Call(ufunc.__name__, getattr(ufunc, method))(*inputs, **kwargs)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Call(f"ndarray.{name}", getattr(self.host, name), bound=1)

    def __getitem__(self, key):
        return wrapped(self.host[unwrapped(key)])

    def __setitem__(self, key, value):
        self.host[unwrapped(key)] = unwrapped(value)

    def __len__(self):
        return len(self.host)

    def __int__(self):
        return int(self.host)

    def __bool__(self):
        return bool(self.host)


class HostCupy:
    calls = set()  # noqa: RUF012
    cuda = SimpleNamespace(
        runtime=SimpleNamespace(
            getDevice=lambda: 0, getDeviceCount=lambda: 1, memGetInfo=lambda: (2**30, 2**31)
        ),
        get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
    )

    def __init__(self, folder):
        self.folder, self.launched, self.uploads = folder, set(), 0

    def __getattr__(self, name):
        member = getattr(np, name)
        return Call(name, member) if callable(member) and not isinstance(member, type) else member

    def asarray(self, values, dtype=None):
        self.uploads += np.size(values)
        return DeviceArray(np.array(values, dtype=dtype))

    def empty(self, length, dtype):
        """Junk, between two bands that a kernel must leave alone."""
        return DeviceArray(np.full(length + 2 * GUARD, JUNK, dtype)[GUARD : GUARD + length])

    def RawModule(self, *, code, options):
        assert "--fmad=false" in options
        library = self.folder / f"kernels-{len(list(self.folder.iterdir()))}.so"
        exports = "".join(f"\nEXPORT({name})" for name in kernel_names(code))
        flags = ["-std=c++17", "-ffp-contract=off", "-shared", "-fPIC"]
        command = ["c++", *flags, "-include", SHIM, "-o", library, "-x", "c++", "-"]
        subprocess.run(command, input=code + exports, text=True, check=True)
        built = ctypes.CDLL(str(library))
        return SimpleNamespace(get_function=lambda name: partial(self._launch, built, name))

    def _launch(self, library, name, grid, block, arguments):
        assert 0 < grid[0] < 2**31 and 0 < block[0] <= 1024
        self.launched.add(name)
        signature = library[f"signature_{name}"]
        signature.restype = ctypes.c_char_p
        spelled, words = zip(*map(as_argument, arguments), strict=True)
        assert list(spelled) == signature().decode().split(), name
        library[f"run_{name}"](*grid, *block, (ctypes.c_uint64 * len(words))(*words))
        for array in (a.host for a in arguments if isinstance(a, DeviceArray)):
            if array.base is not None and array.base.ndim == 1 and array.base[0] == JUNK:
                assert (array.base[np.r_[:GUARD, -GUARD:0]] == JUNK).all(), f"{name} wrote outside"


def as_argument(value):
    """Return the type that CuPy would pass, and its 8 bytes."""
    if isinstance(value, DeviceArray):
        assert value.host.flags.c_contiguous
        return f"*{value.dtype.str[1:]}", value.host.ctypes.data
    return value.dtype.str[1:], int(value) % 2**64
