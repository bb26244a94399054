"""How CUDA C and OpenCL C spell the few things in which they differ. Neither needs a header."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from ..core.dtypes import DType, bfloat16, float16, float32, float64
from ..core.layout import ALIGNMENT
from ..core.limits import Limits

Space: TypeAlias = Literal["global", "shared", "private"]

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}
_FLOATS = {float16: "ushort", bfloat16: "ushort", float32: "float", float64: "double"}
_VECTOR_CONVERSIONS = {
    "from_float16": "float# from_float16_x#(ushort# h) { return vload_half#(0, (const half*)&h); }",
    "to_float16": "ushort# to_float16_x#(float# f) {ushort# h; vstore_half#_rte(f, 0, (half*)&h); return h;}",
    "from_bfloat16": "float# from_bfloat16_x#(ushort# h) { return as_float#(convert_uint#(h) << 16); }",
    "to_bfloat16": "ushort# to_bfloat16_x#(float# f) { uint# u = as_uint#(f); "
    "return convert_ushort#(f != f ? (uint#)0x7fc0 : (u + 0x7fff + (u >> 16 & 1)) >> 16); }",
}
"""In OpenCL, where # stands for the number of lanes."""


class Dialect(ABC):
    thread: ClassVar[str]
    group: ClassVar[str]
    barriers: ClassVar[dict[Space, str]]
    multiply_high: ClassVar[str]
    atomic_add: ClassVar[str]
    reinterpret: ClassVar[dict[str, str]]
    """By a type's name, the function that gives it the bits of the real or integer type of its size."""
    restrict: ClassVar[str]
    spaces: ClassVar[dict[Space, str]]
    conversions: ClassVar[dict[str, str]]
    """Definitions of from_float16, to_float16, from_bfloat16 and to_bfloat16. Halves travel as their bits."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.definitions: dict[str, None] = {}
        """What the kernel has needed so far, in order."""

    def type(self, dtype: DType, lanes: int = 1) -> str:
        """The name of a real or integer type, or of a vector of it."""
        return _FLOATS.get(dtype) or ("" if dtype.kind == "i" else "u") + _INTEGERS[dtype.itemsize]

    def conversion(self, direction: Literal["from", "to"], dtype: DType, lanes: int = 1) -> str:
        """Only a CPU's has several lanes."""
        name = f"{direction}_{dtype.name}"
        self.type(dtype)  # which the conversion's definition names
        if lanes > 1:
            self.definitions[_VECTOR_CONVERSIONS[name].replace("#", str(lanes))] = None
            return f"{name}_x{lanes}"
        self.definitions[self.conversions[name]] = None
        return name

    def most_lanes(self, dtype: DType) -> int:
        """Of one memory access."""
        return 16 if self.limits.is_cpu else ALIGNMENT // dtype.itemsize

    def load(self, pointer: str, space: Space, dtype: DType, lanes: int) -> str:
        return f"*({self.spaces[space]}const {self.type(dtype, lanes)}*)({pointer})"

    def store(self, pointer: str, space: Space, dtype: DType, lanes: int, value: str) -> str:
        return f"*({self.spaces[space]}{self.type(dtype, lanes)}*)({pointer}) = {value}"

    def stream(self, pointer: str, dtype: DType, lanes: int, value: str) -> str:
        """A store to global memory that the cache should be quick to evict."""
        return self.store(pointer, "global", dtype, lanes, value)

    def prefetch(self, pointer: str, nbytes: int) -> str:
        """Only where the limits say that the device `prefetches`."""
        raise NotImplementedError

    def meet(self, ordering: bool) -> str:
        """This and `remote` are only for where the limits allow a `cluster`."""
        raise NotImplementedError

    def remote(self, pointer: str, rank: str) -> str:
        raise NotImplementedError

    @abstractmethod
    def vector(self, dtype: DType, parts: Sequence[str]) -> str: ...

    @abstractmethod
    def header(self, name: str, threads: int, residents: int, cluster: int) -> str: ...

    @abstractmethod
    def buffer(self, pointer_type: str, name: str, is_table: bool) -> tuple[list[str], list[str]]:
        """The parameters that carry a buffer, and the statements that turn them into a pointer."""

    @abstractmethod
    def shared(self, nbytes: int) -> str:
        """Declare `shared`, the bytes from which a group's arrays are cut."""


class Cuda(Dialect):
    thread = "threadIdx.x"
    group = "blockIdx.x"
    barriers: ClassVar = {"shared": "__syncthreads()", "global": "__syncthreads()"}
    multiply_high = "__umulhi"
    atomic_add = "atomicAdd"
    reinterpret: ClassVar = {
        "int32": "__float_as_int",
        "int64": "__double_as_longlong",
        "float32": "__int_as_float",
        "float64": "__longlong_as_double",
    }
    restrict = "__restrict__"
    spaces: ClassVar = {"global": "", "shared": "", "private": ""}
    conversions: ClassVar = {
        "from_float16": "__device__ float from_float16(ushort h) "
        '{ float f; asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(h)); return f; }',
        "to_float16": "__device__ ushort to_float16(float f) "
        '{ ushort h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(f)); return h; }',
        "from_bfloat16": "__device__ float from_bfloat16(ushort h) "
        "{ return __uint_as_float((uint)h << 16); }",
        "to_bfloat16": "__device__ ushort to_bfloat16(float f) {\n#if __CUDA_ARCH__ >= 800\n"
        '  ushort h; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(h) : "f"(f)); return h;\n#else\n'
        "  uint u = __float_as_uint(f); return f != f ? 0x7fc0 : (u + 0x7fff + (u >> 16 & 1)) >> 16;\n"
        "#endif\n}",
    }

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self.definitions["typedef unsigned int uint;"] = None

    def type(self, dtype: DType, lanes: int = 1) -> str:
        name = super().type(dtype)
        if name.endswith("long"):  # C's own long is 32 bits wide on Windows, and its char may be unsigned
            self.definitions[f"typedef {'un' * (name != 'long')}signed long long {name}64;"] = None
            name += "64"
        elif name == "char":
            self.definitions["typedef signed char schar;"] = None
            name = "schar"
        elif name.startswith("u"):
            self.definitions[f"typedef unsigned {name[1:]} {name};"] = None
        if lanes == 1:
            return name
        members = ", ".join(f"s{lane:x}" for lane in range(lanes))
        definition = f"struct alignas({lanes * dtype.itemsize}) {name}_x{lanes} {{ {name} {members}; }};"
        self.definitions[definition] = None
        return f"{name}_x{lanes}"

    def vector(self, dtype: DType, parts: Sequence[str]) -> str:
        return f"{self.type(dtype, len(parts))}{{{', '.join(parts)}}}"

    def stream(self, pointer: str, dtype: DType, lanes: int, value: str) -> str:
        if lanes == 1 or (words := lanes * dtype.itemsize // 4) < 2:
            return super().stream(pointer, dtype, lanes, value)
        places = ", ".join(f"%{i + 1}" for i in range(words))
        operands = ", ".join(f'"r"(w.w[{i}])' for i in range(words))
        self.definitions[
            f"__device__ void stream{lanes}({self.type(dtype)}* p, {self.type(dtype, lanes)} v) {{ "
            f"union {{ {self.type(dtype, lanes)} v; uint w[{words}]; }} w = {{v}}; "
            f'asm volatile("st.global.cs.v{words}.b32 [%0], {{{places}}};" :: "l"(p), {operands}); }}'
        ] = None
        return f"stream{lanes}({pointer}, {value})"

    def prefetch(self, pointer: str, nbytes: int) -> str:
        if nbytes < 2 * ALIGNMENT:
            return f'asm volatile("prefetch.global.L2 [%0];" :: "l"({pointer}))'
        # The instruction wants whole, aligned units. These all lie inside the range.
        address = f"((unsigned long long){pointer} + {ALIGNMENT - 1}) & ~{ALIGNMENT - 1}ull"
        size = (nbytes // ALIGNMENT - 1) * ALIGNMENT
        return f'asm volatile("cp.async.bulk.prefetch.L2.global [%0], {size};" :: "l"({address}))'

    def header(self, name: str, threads: int, residents: int, cluster: int) -> str:
        bounds = f"{threads}, {residents}" if residents else threads
        clustered = f"__attribute__((cluster_dims({cluster}, 1, 1))) " * (cluster > 1)
        return f'extern "C" __global__ {clustered}__launch_bounds__({bounds}) void {name}'

    def meet(self, ordering: bool) -> str:
        arrive = f"barrier.cluster.arrive.{'release' if ordering else 'relaxed'}.aligned"
        return f'asm volatile("{arrive}; barrier.cluster.wait.aligned;" ::: "memory")'

    def remote(self, pointer: str, rank: str) -> str:
        self.definitions[
            "__device__ void* remote(void* p, int rank) "
            '{ asm("mapa.u64 %0, %0, %1;" : "+l"(p) : "r"(rank)); return p; }'
        ] = None
        return f"remote({pointer}, {rank})"

    def buffer(self, pointer_type: str, name: str, is_table: bool) -> tuple[list[str], list[str]]:
        return [f"{pointer_type} {name}"], []

    def shared(self, nbytes: int) -> str:
        return f"extern __shared__ __align__({ALIGNMENT}) char shared[];"


class OpenCL(Dialect):
    thread = "get_local_id(0)"
    group = "get_group_id(0)"
    barriers: ClassVar = {
        "shared": "barrier(CLK_LOCAL_MEM_FENCE)",
        "global": "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    }
    multiply_high = "mul_hi"
    atomic_add = "atomic_add"
    reinterpret: ClassVar = {
        "int32": "as_int",
        "int64": "as_long",
        "float32": "as_float",
        "float64": "as_double",
    }
    restrict = "restrict"
    spaces: ClassVar = {"global": "__global ", "shared": "__local ", "private": "__private "}
    conversions: ClassVar = {
        "from_float16": "float from_float16(ushort h) { return vload_half(0, (const half*)&h); }",
        "to_float16": "ushort to_float16(float f) { ushort h; vstore_half_rte(f, 0, (half*)&h); return h; }",
        "from_bfloat16": "float from_bfloat16(ushort h) { return as_float((uint)h << 16); }",
        "to_bfloat16": "ushort to_bfloat16(float f) { uint u = as_uint(f); "
        "return f != f ? 0x7fc0 : (u + 0x7fff + (u >> 16 & 1)) >> 16; }",
    }

    def type(self, dtype: DType, lanes: int = 1) -> str:
        if dtype == float64:
            self.definitions["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] = None
        return super().type(dtype) + (str(lanes) if lanes > 1 else "")

    # vloadn asks for no alignment and costs a CPU nothing, but GPU compilers take it apart.
    def load(self, pointer: str, space: Space, dtype: DType, lanes: int) -> str:
        if self.limits.is_cpu and lanes > 1:
            return f"vload{lanes}(0, {pointer})"
        return super().load(pointer, space, dtype, lanes)

    def store(self, pointer: str, space: Space, dtype: DType, lanes: int, value: str) -> str:
        if self.limits.is_cpu and lanes > 1:
            return f"vstore{lanes}({value}, 0, {pointer})"
        return super().store(pointer, space, dtype, lanes, value)

    def vector(self, dtype: DType, parts: Sequence[str]) -> str:
        return f"({self.type(dtype, len(parts))})({', '.join(parts)})"

    def header(self, name: str, threads: int, residents: int, cluster: int) -> str:
        # The hint says that the kernel is vectorised already, so that a CPU runtime does not try again.
        hint = ", vec_type_hint(float16)" if self.limits.is_cpu else ""
        return f"__kernel __attribute__((reqd_work_group_size({threads}, 1, 1){hint})) void {name}"

    def buffer(self, pointer_type: str, name: str, is_table: bool) -> tuple[list[str], list[str]]:
        if is_table:
            return [f"{pointer_type} {name}"], []
        plain = pointer_type.removesuffix(self.restrict).strip()
        start = f"{plain} {name} = ({plain})((__global char*){name}_buffer + {name}_offset);"
        return [f"{pointer_type} {name}_buffer", f"{self.type(np.dtype('i8'))} {name}_offset"], [start]

    def shared(self, nbytes: int) -> str:
        alignment = max(ALIGNMENT, self.limits.simd_bytes)
        return f"__local char shared[{nbytes}] __attribute__((aligned({alignment})));"


def dialect_for(limits: Limits) -> Dialect:
    return Cuda(limits) if limits.backend == "cuda" else OpenCL(limits)
