"""A device that runs kernsmith's CUDA on the host, so that the tensor kernels are tested without a GPU.

g++ compiles each kernel, with a call into machine.cpp in place of each instruction of inline PTX.
"""

import ctypes
import re
import struct
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from kernsmith.core.limits import Limits
from kernsmith.runtime.base import Allocation, Context, Device, Queue

TYPES = {"f16": 0, "bf16": 1, "tf32": 2, "f64": 3}
INSTRUCTIONS = {
    r"^$|^fence|^prefetch|^setmaxnreg|^xor|^and|^wgmma.fence": lambda: ("nothing",),
    r"^shfl": lambda: ("same",),
    r"^cvt.f32.f16": lambda: ("widen",),
    r"^cvt.rn.(b?f16).f32": lambda name: ("narrow", TYPES[name]),
    r"^cvt.rn.(\w+)x2": lambda name: ("narrow_two", TYPES[name]),
    r"^cvt.rna.tf32": lambda: ("to_tf32",),
    r"^bar.warp": lambda: ("meet_warp",),
    r"^bar.sync": lambda: ("meet_team",),
    r"^barrier.cluster": lambda: ("meet_cluster",),
    r"bar.red.or": lambda: ("vote",),
    r"^red.shared.(\w+)": lambda name: ("reduce", name == "add"),
    r"commit_group": lambda: ("commit",),
    r"wait_group": lambda: ("complete",),
    r"^cp.async.c[ag]": lambda: ("copy_later",),
    r"^ldmatrix.*\.x(\d)(.trans)?": lambda count, turned: ("load_matrices", count, bool(turned)),
    r"^mma.*\.m(\d+)n8k\d+.row.col.\w+.(\w+)": lambda rows, name: ("mma", TYPES[name], int(rows) // 8),
    r"^wgmma.mma.*n(\d+)k\d+.f32.(\w+).*}, {": lambda columns, name: ("wgmma_held", TYPES[name], columns),
    r"^wgmma.mma.*n(\d+)k\d+.f32.(\w+)": lambda columns, name: ("wgmma_shared", TYPES[name], columns),
    r"^mbarrier.init": lambda: ("initialise",),
    r"^mbarrier.arrive(.expect_tx)?": lambda expects: ("arrive", bool(expects)),
    r"mapa.*mbarrier.arrive": lambda: ("arrive_remote",),
    r"mbarrier.try_wait": lambda: ("await_phase",),
    r"^cp.async.bulk.tensor.3d\S*?(multicast)?\S{0,9} ": lambda multicast: ("copy_box", bool(multicast)),
}
PRELUDE = """
#define __CUDA_ARCH__ 900
#define __device__ static
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __umulhi(a, b) (unsigned)((unsigned long)(a) * (b) >> 32)
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long, x)
#define __longlong_as_double(x) __builtin_bit_cast(double, x)
#define fabsf __builtin_fabsf
#define fabs __builtin_fabs
#define fmax __builtin_fmax
extern "C" {
int thread_number(), group_number(), __cvta_generic_to_shared(void*);
char* shared_memory();
void __syncthreads();
}
"""
WORDS = {
    "threadIdx.x": "thread_number()",
    "blockIdx.x": "group_number()",
    "extern __shared__ __align__(16) char shared[]": "char* shared = shared_memory()",
}


def library(source, *options, mode=ctypes.RTLD_LOCAL):
    with TemporaryDirectory() as folder:
        command = [
            "g++",
            "-x",
            "c++",
            "-",
            "-shared",
            "-fPIC",
            "-w",
            "-Wno-psabi",
            "-fno-strict-aliasing",
            *options,
        ]
        subprocess.run([*command, "-o", f"{folder}/built.so"], input=source, text=True, check=True)
        return ctypes.CDLL(f"{folder}/built.so", mode)


@cache
def machine():
    built = library(Path(__file__).with_name("machine.cpp").read_text(), "-O2", mode=ctypes.RTLD_GLOBAL)
    built.launch.restype = ctypes.c_char_p
    return built


def translated(source):
    """As C++, with a function `entry` that takes pointers to the kernel's arguments."""
    called = set()

    def call(statement):
        text, bindings = statement[1], re.split(r'"([=+]?)\w"(?=\()', statement[2].replace('"memory"', ""))
        operands = [
            (access, code.rstrip(" :,")) for access, code in zip(bindings[1::2], bindings[2::2], strict=True)
        ]
        name, *options = next(
            make(*found.groups()) for key, make in INSTRUCTIONS.items() if (found := re.search(key, text))
        )
        called.add(name)
        used = [
            operands[int(token[1:])] if token[0] == "%" else ("", token)
            for token in re.findall(r"%\d+|(?<=[ ,])-?\d+(?=[,;])", text)
        ]
        values = "".join(f"auto v{i} = {code}; " for i, (access, code) in enumerate(used) if not access)
        pointers = "".join(
            f"(void*)&{code if access else f'v{i}'}, " for i, (access, code) in enumerate(used)
        )
        first, second = map(int, [*options, 0, 0][:2])
        return f"{{ {values}void* operands[] = {{{pointers}0}}; {name}(operands, {first}, {second}); }}"

    source = re.sub(r'asm(?: volatile)?\("([^"]*)"(.*?)\);', call, source)
    for theirs, ours in WORDS.items():
        source = source.replace(theirs, ours)
    name, parameters = re.search(r"void (\w+)\(\n(.*?)\) \{", source, re.DOTALL).groups()
    arguments = [f"*({each.rsplit(' ', 1)[0]}*)given[{i}]" for i, each in enumerate(parameters.split(",\n"))]
    declared = "".join(f'extern "C" void {each}(void**, int, int);\n' for each in sorted(called))
    entry = f'extern "C" void entry(void** given) {{ {name}({", ".join(arguments)}); }}'
    return PRELUDE + declared + source + entry


def encoded(tensor_map, address):
    """With the driver's checks."""
    layout, address = tensor_map.layout, address + tensor_map.layout.offset
    assert all(each > 0 and each % 16 == 0 for each in (address, *layout.byte_strides[:-1]))
    assert max(tensor_map.box) <= 256
    assert tensor_map.box[-1] * layout.dtype.itemsize in (64, 128)
    geometry = *layout.shape, *layout.byte_strides, *tensor_map.box
    return struct.pack("12q", address, layout.dtype.itemsize, tensor_map.rounds, *geometry)


class HostMemory(Allocation):
    def __init__(self, nbytes, queue=None):
        self.bytes, self.queue = np.full(nbytes + 256, 255, np.uint8), queue
        self.address = self.bytes.ctypes.data + -self.bytes.ctypes.data % 256


class EmulatedContext(Context):
    def _build(self, step):
        source = step.source(self.device.limits)
        checked = "-fsanitize=alignment", "-nostdlib"
        program = library(translated(source.text), *checked)
        program.shared_bytes = source.shared_bytes
        return program

    _compile = _load = _build

    def _constant(self, data):
        return self.device.queue.upload(data)

    def _launcher(self, step, program, tables, slots):
        def launch(queue, addresses, scalars):
            values = [
                struct.pack("Q", addresses[each.layout.slot] + each.layout.offset) for each in step.buffers
            ]
            values += [
                struct.pack(each.dtype.char, getattr(scalars[each.position], each.part))
                for each in step.scalars
            ]
            values += [encoded(each, addresses[each.layout.slot]) for each in step.maps]
            values += [
                struct.pack("q", each) for each in [t.address for t in tables] + [s.value for s in step.sizes]
            ]
            cells = queue.upload(np.frombuffer(b"".join(each.ljust(128) for each in values), np.uint8))
            pointers = (ctypes.c_void_p * len(values))(
                *range(cells.address, cells.address + 128 * len(values), 128)
            )
            shape = step.groups, step.threads, step.cluster, program.shared_bytes
            fault = machine().launch(program.entry, pointers, *shape)
            assert not fault, fault

        return launch

    def synchronize(self):
        pass

    release_memory = synchronize


class EmulatedQueue(Queue):
    handle = 0

    def __init__(self, context):
        self.context = context

    def allocate(self, nbytes):
        return HostMemory(nbytes, self)

    def upload(self, data):
        memory = self.allocate(data.nbytes)
        self.copy(data.ctypes.data, memory.address, data.nbytes)
        return memory

    def download(self, address, into):
        self.copy(address, into.ctypes.data, into.nbytes)

    def copy(self, source, target, nbytes):
        ctypes.memmove(target, source, nbytes)

    def finish(self, *others):
        pass

    follow = finish

    def time(self, work, repeats):
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class EmulatedDevice(Device):
    def _open(self):
        machine()
        return EmulatedQueue(EmulatedContext(self))


def emulated(architecture="sm_90"):
    """With few compute units, so that small products take several turns."""
    limits = Limits("cuda", architecture, 4, 1024, 232448)
    return EmulatedDevice("cuda:0", "emulator", "NVIDIA", "gpu", architecture, "", 1 << 32, limits)
