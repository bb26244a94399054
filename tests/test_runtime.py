"""Finding devices, the disk cache, and memory over many calls."""

import gc
import os
import tracemalloc

import numpy as np
import pytest
from support import assert_product, assert_transform, python, random

import kernsmith as ks
from kernsmith.codegen import Buffer, Step
from kernsmith.core import cache
from kernsmith.core.layout import Layout
from kernsmith.core.recent import Living, Recent
from kernsmith.plans import dispatch
from kernsmith.runtime import selection

PROGRAM = "import kernsmith as ks; print(ks.fft.fft([1.0] * 6)[0])"
NO_COMPILING = "from kernsmith.codegen import Step; Step.source = None; "


def test_importing_touches_no_driver():
    check = (
        "import kernsmith, sys; print([m for m in ('pyopencl', 'cuda', 'torch', 'cupy') if m in sys.modules])"
    )
    assert python("-c", check).stdout == "[]\n"


def test_devices_describe_themselves(device):
    assert device in ks.devices()
    for each in ks.devices():
        assert each.id.split(":")[0] in ("cuda", "opencl")
        assert each.type in ("gpu", "cpu", "accelerator")
        assert all((each.name, each.vendor, each.architecture))
        with ks.device(f" {each.id.upper()} ") as chosen:
            assert chosen == each


def test_a_choice_ends_with_its_block(device):
    with ks.device(device.restricted(fp64=False)):
        assert not ks.empty(1, "float32").device.limits.fp64
    assert ks.empty(1, "float32").device == device


def test_an_unknown_device_lists_the_known(device, monkeypatch):
    monkeypatch.setenv("KERNSMITH_DEVICE", "opencl:99")
    with pytest.raises(ks.DeviceError, match=f"no device 'opencl:99'; there is .*{device.id}"):
        ks.copy([1.0])
    with pytest.raises(TypeError, match="cuda:0"), ks.device(0):
        pass


def test_without_a_device_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(selection, "backend_devices", lambda backend: ())
    monkeypatch.setattr(selection, "find_device", selection.find_device.__wrapped__)
    assert ks.devices() == []
    with pytest.raises(ks.DeviceError, match=r'(?s)no CUDA or OpenCL device.*pip install "\.\[cpu\]"'):
        ks.copy([1.0])


def test_the_cache_serves_a_new_process_and_survives_damage(tmp_path):
    racers = [python("-c", PROGRAM, wait=False, KERNSMITH_CACHE=tmp_path) for _ in range(2)]
    assert [racer.communicate()[0] for racer in racers] == ["(6+0j)\n"] * 2
    assert python("-c", NO_COMPILING + PROGRAM, KERNSMITH_CACHE=tmp_path).stdout == "(6+0j)\n"
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert python("-c", PROGRAM, KERNSMITH_CACHE=tmp_path).stdout == "(6+0j)\n"
    assert python("-c", NO_COMPILING + PROGRAM, KERNSMITH_CACHE=tmp_path).stdout == "(6+0j)\n"


@pytest.mark.parametrize("call", ["ks.fft.fft([1.0] * 6)", "ks.synchronize()"])
def test_a_forked_child_is_told_to_spawn(call):
    fork = f"; import os, sys; sys.stdout.flush(); os.wait() if os.fork() else {call}"
    assert '"spawn"' in python("-c", PROGRAM + fork).stderr


def test_a_device_with_almost_no_local_memory(device):
    with ks.device(device.restricted(shared_bytes=64)):
        x = random((70, 90), "complex64")
        assert np.array_equal(ks.transpose(x), x.T)
        assert_transform(ks.fft.fft(x), x)
        assert_product(ks.matmul(x, x.T), x, x.T)


def test_an_edited_generator_outside_the_package_gets_a_new_kernel(device, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNSMITH_CACHE", str(tmp_path))
    queue, buffer = device.queue, Buffer.of("result", Layout.contiguous(np.dtype("f4"), (1,)))
    for number in (1.0, 2.0):

        def edited(k, result, number=number):
            result[0] = number

        memory, found = queue.allocate(4), np.empty(1, "f4")
        (launch,) = queue.context.prepare([Step(edited, (buffer,), 1, 1)], 1, queue)
        launch(queue, [memory.address], ())
        queue.download(memory.address, found.view("u1"))
        assert found[0] == number


def test_an_unwritable_home(tmp_path):
    (home := tmp_path / "a file").touch()
    done = python("-c", PROGRAM, HOME=home, XDG_CACHE_HOME=home / "cache", KERNSMITH_CACHE="")
    assert (done.stdout, done.stderr) == ("(6+0j)\n", "")


def test_the_cache_drops_the_longest_unused_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNSMITH_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 3500)
    (notes := tmp_path / "notes.txt").write_bytes(bytes(9000))
    for age, key in enumerate("abc"):
        cache.write(key, key.encode() * 1000)
        os.utime(cache._path(key), (age, age))
    assert cache.read("a") == b"a" * 1000
    cache.write("d", b"d" * 1000)
    assert [key for key in "abcd" if cache.read(key)] == ["a", "c", "d"]
    assert notes.exists()


def test_recent_holds_few_but_finds_what_is_in_use():
    recent = Recent(2)
    in_use = recent.get("kept", lambda: np.zeros(1))
    for key in range(5):
        recent.get(key, lambda: np.zeros(1))
    assert [key for key in ("kept", *range(5)) if key in recent] == ["kept", 3, 4]
    assert recent.get("kept", None) is in_use


def test_the_living_may_grow_while_they_are_listed():
    living, members = Living(), [np.zeros(1), np.zeros(1)]
    for member in (*members, np.zeros(1)):
        living.add(member)
    del member
    for _ in living:
        members.append(np.zeros(1))
        living.add(members[-1])
    assert len(list(living)) == len(members) == 4


def test_host_memory_stays_flat_as_shapes_vary(monkeypatch):
    monkeypatch.setattr(dispatch, "_MOST_BINDINGS", 16)
    x, used = ks.asarray(random((1000, 8), "complex64")), []
    ks.fft.fft(x)
    tracemalloc.start()
    for batches in (range(100, 300), range(300, 900)):
        for batch in batches:
            ks.fft.fft(x[:batch])
        ks.synchronize()
        gc.collect()
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[1] - used[0] < 200_000  # one binding for each of these calls would be 5 MB
