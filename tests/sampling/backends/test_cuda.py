"""What can be shown of the GPU code without a GPU. The rest is in tests/gpu."""

import inspect
import re
import shutil
import sys
from operator import attrgetter

import numpy as np
import pytest
from hypothesis import given, settings

import workbench as wb
from tests.sampling.backends.cases import (
    EVERY_RULE,
    assert_agrees,
    assert_same_batch,
    every_way,
    random_case,
    skewed_graph,
    states,
    stored_in_64_bits,
    subnormal_cases,
)
from tests.sampling.backends.host_cupy import HostCupy, kernel_names
from tests.support import refused
from workbench.cli import doctor
from workbench.sampling.backends.arrays import ArrayBackend
from workbench.sampling.backends.cuda import program
from workbench.sampling.backends.cuda.backend import CudaBackend
from workbench.sampling.parsing import read_request

GRAPH = skewed_graph(500, 12_000)
CUPYS_OPTIONS = ["-ftz=true", "--device-as-default-execution-space"]
WIDE = {"Id": "int32", "Node": "int64", "Edge": "int64", "Rank": "int64", "Score": "float64"}


@pytest.fixture(scope="module")
def xp(tmp_path_factory):
    if sys.platform == "win32" or not shutil.which("c++"):
        pytest.skip("no C++ compiler")
    return HostCupy(tmp_path_factory.mktemp("kernels"))


@pytest.mark.parametrize(("like", "strategy"), EVERY_RULE)
@settings(max_examples=10)
@given(state=states)
def test_the_kernels_and_the_array_path_agree_with_numpy(xp, like, strategy, state):
    graph, request = random_case(state, like, strategy)
    assert_agrees(CudaBackend(xp, graph), graph, request)
    assert_agrees(ArrayBackend("cupy", xp), graph, request)


def test_every_kernel_runs_and_agrees_on_long_rows(xp):
    xp.launched.clear()
    for request in every_way(GRAPH):
        assert_agrees(CudaBackend(xp, GRAPH), GRAPH, request)
    assert xp.launched == set(kernel_names(program.source()))


def test_an_index_of_64_bits(xp):
    graph = stored_in_64_bits(skewed_graph(50, 900))
    request = read_request(graph, range(9), [4, 4], strategy="weighted", seed_times=500)
    assert_agrees(CudaBackend(xp, graph), graph, request)


def test_subnormal_weights_keep_their_value(xp):
    for graph, request in subnormal_cases():
        assert_agrees(CudaBackend(xp, graph), graph, request)


@pytest.mark.parametrize("id_dtype", ["int32", "int64"])
def test_a_sample_stays_on_the_device_in_the_graphs_dtype(xp, monkeypatch, id_dtype):
    monkeypatch.setitem(sys.modules, "cupy", xp)
    graph, seeds = GRAPH.astype(id_dtype), [3, 1, 4]
    wb.sample(graph, seeds, [5, 5], backend="cupy")
    uploads, sample = xp.uploads, wb.sample(graph, seeds, [5, 5], backend="cupy")
    assert xp.uploads - uploads == len(seeds)
    sample.drawn.map(lambda array: np.testing.assert_equal(array.host.dtype.name, id_dtype))
    assert_same_batch(sample.batch, wb.sample(graph, seeds, [5, 5]).batch)
    assert sample.backend == "cupy" and not sample.hops[1].src.flags.writeable


def test_a_hop_that_is_too_large_is_refused(xp, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", xp)
    options = {"replace": True, "backend": "cupy"}
    for fanout in (10**12, 2**62):
        refused("too-large", wb.sample, GRAPH, range(4), [fanout], **options)
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", "1000")
    refused("id-overflow", wb.sample, GRAPH.astype("int32"), range(4), [2**29], **options)


def test_cupy_takes_every_call_that_we_make(xp):
    cupy = pytest.importorskip("cupy")
    for request in every_way(GRAPH):
        for backend in (CudaBackend(xp, GRAPH), ArrayBackend("cupy", xp)):
            assert_agrees(backend, GRAPH, request)
    direct = {("RawModule", 0, ("code", "options")), ("asarray", 1, ("dtype",))}
    direct |= {("empty", 1, ("dtype",)), ("cuda.runtime.getDevice", 0, ())}
    direct |= {("cuda.runtime.memGetInfo", 0, ()), ("cuda.get_current_stream", 0, ())}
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
        nvrtc.compileProgram(unit, [*program.OPTIONS, *CUPYS_OPTIONS, f"-arch={target}"])
    finally:
        assert not nvrtc.getProgramLog(unit).strip("\0 \n")
    return nvrtc.getPTX(unit).decode(), nvrtc.getCUBIN(unit)


@pytest.mark.parametrize(
    ("target", "types"),
    [("sm_90", {}), ("sm_75", WIDE), ("sm_80", {"Score": "int32"}), ("sm_90", {"Score": "int64"})],
)
def test_nvrtc_compiles_every_kernel_with_nothing_fused(target, types):
    code = program.source(**types)
    ptx, machine_code = nvrtc_compile(code, target)
    assert machine_code.startswith(b"\x7fELF")
    assert sorted(re.findall(r"\.entry (\w+)", ptx)) == sorted(kernel_names(code))
    # Only an operation with its rounding spelled out is never fused by the assembler.
    arithmetic = set(re.findall(r"\b(?:add|sub|mul|div|fma|mad)\.[\w.]*f64", ptx))
    assert arithmetic - {"sub.rn.f64"} == {"add.rn.f64", "mul.rn.f64", "div.rn.f64"}


def test_a_hop_is_held_to_the_memory_of_the_device(xp, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", xp)
    found = refused("too-large", wb.sample, GRAPH, range(4), [10**7], replace=True, backend="cupy")
    assert "on the GPU, past the limit of 1.5 GiB" in found.message


def test_arrays_on_the_device_are_read_wherever_arrays_are(xp):
    src, dst = xp.asarray([1, 2, 3], "int32"), xp.asarray([0, 0, 1], "int32")
    graph = wb.Graph.from_edges(src, dst, weights=xp.asarray([1.0, 2, 3]))
    assert graph.id_dtype == "int32" and wb.load(xp.stack([src, dst])).num_edges == 3
    seeds = xp.asarray([0], "int32")
    drawn = wb.sample(graph, seeds, [-1], like="dgl", exclude=(src[:1], dst[:1]))
    assert drawn.hops[0].src.tolist() == [2]
    assert wb.sample_links(graph, (src, dst), [1]).num_nodes == 4
    assert wb.audit(graph, [(src[:2], dst[:2])], seeds=seeds, fanouts=[2]).ok
    assert not wb.audit(graph, [(src[1:], dst[:2])], seeds=seeds, fanouts=[2]).ok


def test_the_doctor_runs_a_kernel(xp, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", xp)
    assert "equals NumPy's" in list(doctor._backends())[-1].state

    def no_compiler(*_, **__):
        raise RuntimeError("libnvrtc.so.12 is missing")

    monkeypatch.setattr(program, "_kernel", no_compiler)
    line = list(doctor._backends())[-1]
    assert line.faulty and "libnvrtc" in line.state
