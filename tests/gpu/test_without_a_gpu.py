"""What the stand-in and the compiler show better than a GPU: waits, launches and machine code."""

import inspect
import re
import subprocess
import sys
from operator import attrgetter

import pytest

import workbench as wb
from tests.engine.backends.cases import assert_agrees, every_way, skewed_graph
from tests.gpu.host_cupy import kernel_names
from tests.gpu.test_draws import moved
from tests.support import refused
from workbench import cli
from workbench.engine.backends.arrays import ArrayBackend
from workbench.engine.backends.cuda import plan
from workbench.engine.backends.cuda.backend import CudaBackend, first_mismatch
from workbench.engine.hop_loop import draw

GRAPH = skewed_graph(100, 4000)
CUPYS_OPTIONS = ["-ftz=true", "--device-as-default-execution-space"]
WIDE = {"Id": "int32", "Node": "int64", "Edge": "int64", "Rank": "int64", "Score": "float64"}


@pytest.fixture
def xp(host_cupy, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", host_cupy)
    return host_cupy


def test_every_kernel_runs(xp):
    xp.launched.clear()
    for request in every_way(GRAPH):
        draw(GRAPH, request, CudaBackend(xp, GRAPH))
    assert set(xp.launched) == set(kernel_names(plan.source()))


@pytest.mark.parametrize("strategy", ["uniform", "weighted", "degree", "topk", "recent"])
@pytest.mark.parametrize("options", [{}, {"replace": True}, {"like": "pyg", "seed_times": 500}])
def test_a_batch_is_one_replay_one_copy_and_one_wait(xp, strategy, options):
    for count in (16, 15, 14):  # planned, captured and replayed
        xp.launched.clear(), xp.reads.clear()
        wb.sample(GRAPH, range(count), [5, 4, 3], strategy=strategy, backend="cupy", **options)
    assert len(xp.reads) == 1 and xp.launched == ["copy_pieces"]


def test_a_hop_of_all_neighbors_waits_once_more(xp):
    for _ in range(2):
        xp.reads.clear()
        wb.sample(GRAPH, range(4), [-1, 3, -1], backend="cupy")
    assert len(xp.reads) == 3


@pytest.mark.parametrize("strategy", ["uniform", "weighted", "degree", "recent"])
def test_nothing_that_was_given_on_the_gpu_is_copied_to_the_host(xp, strategy):
    wb.sample(GRAPH, [0], [1], backend="cupy")  # the check of the first draw
    xp.reads.clear()
    graph, seeds = moved(GRAPH, xp), xp.arange(50)
    wb.sample(graph, seeds, [3, 3], strategy=strategy, seed_times=seeds * 9, exclude=([1], [2]))
    assert 0 < max(xp.reads) < 20


@pytest.mark.parametrize(
    ("right", "wrong", "kind"),
    [("? spare + step : roll", "? 0 : roll", "uniform"), ("* SLACK *", "* 0.5 *", "weighted")],
)
def test_kernels_that_draw_wrongly_never_give_a_batch(xp, monkeypatch, right, wrong, kind):
    source, broken = plan.source, type(xp)(xp.folder)
    monkeypatch.setattr(plan, "source", lambda **types: source(**types).replace(right, wrong))
    monkeypatch.setitem(sys.modules, "cupy", broken)
    for _ in range(2):
        found = refused("backend-unavailable", wb.sample, GRAPH, [0], [2], backend="cupy")
        assert f"({kind}) differs" in found.message
    line = list(cli._backends())[-1]
    assert line.faulty and "differs" in line.state


def test_cupy_takes_every_call_that_we_make(host_cupy):
    cupy = pytest.importorskip("cupy")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", xp := host_cupy)
        for request in every_way(graph := moved(skewed_graph(30, 300), xp)):
            for backend in (CudaBackend(xp, graph), ArrayBackend("cupy", xp)):
                assert_agrees(backend, graph, request)
    direct = {("RawModule", 0, ("code", "options")), ("asarray", 1, ("dtype",))}
    direct |= {("empty", 1, ("dtype",)), ("cuda.runtime.getDevice", 0, ())}
    direct |= {("cuda.runtime.memGetInfo", 0, ()), ("cuda.get_current_stream", 0, ())}
    direct |= {("cuda.Stream.begin_capture", 1, ()), ("cuda.Stream.end_capture", 1, ())}
    direct |= {("cuda.Graph.launch", 2, ()), ("from_dlpack", 1, ())}
    assert len(xp.calls) > 40
    for name, positional, keywords in xp.calls | direct:
        function = attrgetter(name)(cupy)
        if isinstance(function, cupy.ufunc):
            assert positional == function.nin and set(keywords) <= {"out"}, name
        else:
            signature_of(function).bind(*range(positional), **dict.fromkeys(keywords))


def signature_of(function):
    """A compiled function may have its signature only at the head of its docstring."""
    try:
        return inspect.signature(function)
    except ValueError:
        parameters = re.search(r"\((.*)\)", function.__doc__)[1]
        bare = re.sub(r"\w+ (?=\w)|: \w+", "", parameters)  # without Cython's types
        return inspect.signature(eval(f"lambda {bare}: None"))


def nvrtc_compile(code, target):
    """Return the PTX and the machine code, compiled with the options that CuPy would use."""
    nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc")
    unit = nvrtc.createProgram(code, "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(unit, [*plan.OPTIONS, *CUPYS_OPTIONS, f"-arch={target}"])
    finally:
        assert not nvrtc.getProgramLog(unit).strip("\0 \n")
    return nvrtc.getPTX(unit).decode(), nvrtc.getCUBIN(unit)


@pytest.mark.parametrize(
    ("target", "types"),
    [("sm_90", {}), ("sm_75", WIDE), ("sm_80", {"Score": "int32"}), ("sm_90", {"Score": "bool"})],
)
def test_nvrtc_compiles_every_kernel_with_nothing_fused(target, types):
    code = plan.source(**types)
    ptx, machine_code = nvrtc_compile(code, target)
    assert machine_code.startswith(b"\x7fELF")
    assert sorted(re.findall(r"\.entry (\w+)", ptx)) == sorted(kernel_names(code))
    # Only an operation with its rounding spelled out is never fused by the assembler.
    arithmetic = set(re.findall(r"\b(?:add|sub|mul|div|fma|mad)\.[\w.]*f64", ptx))
    assert arithmetic - {"sub.rn.f64"} == {"add.rn.f64", "mul.rn.f64", "div.rn.f64"}


def test_a_draw_and_the_benchmark_import_little():
    """A machine with a GPU may have no way to install more."""
    script = """
import sys
before = set(sys.modules)
import benchmarks.__main__, benchmarks.gpu, workbench as wb
import workbench.engine.backends.cuda.backend
wb.sample(wb.Graph.from_edges([0], [1]), [1], [2], like="dgl")
print(*{name.partition(".")[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names)
"""
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    public = {name for name in imported if not name.startswith("_")} - {"benchmarks", "workbench"}
    assert {"numpy"} <= public <= {"numpy", "lazy_loader", "psutil", "xxhash"}


def test_the_doctor_runs_a_kernel(xp, monkeypatch):
    assert "equal NumPy's" in list(cli._backends())[-1].state

    def no_compiler(*_, **__):
        raise RuntimeError("libnvrtc.so.12 is missing")

    first_mismatch.cache_clear()
    monkeypatch.setattr(plan, "kernel", no_compiler)
    line = list(cli._backends())[-1]
    assert line.faulty and "libnvrtc" in line.state
