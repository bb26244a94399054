"""Some of a group's warps, which run a routine written for a whole group. NVIDIA only."""

from dataclasses import replace

from ..core.dtypes import DType
from ..core.integers import round_up
from ..core.layout import ALIGNMENT
from .dialects import Space
from .indices import Condition, Index, Int, Truth
from .kernel import Kernel
from .listing import current
from .memory import Memory
from .ptx import WARP, WORD, Made, asm, uniform, word


class Team(Kernel):
    """`threads` consecutive threads. They cut their shared arrays from `room`, which is `nbytes` long.

    Teams of several warps that run at the same time need different numbers, below 15.
    """

    def __init__(self, k: Kernel, threads: int, room: Memory, nbytes: int, number: Index = 0) -> None:
        vars(self).update(vars(k))
        self.threads, self.thread = threads, k.let(k.thread % threads, "member")
        self.shared_bytes, self._room, self._nbytes, self._barrier = 0, room, nbytes, number + 1

    def shared(self, dtype: DType, count: int, name: str) -> Memory:
        array = retyped(self._room.at(self.shared_bytes), dtype, name)
        self.shared_bytes += round_up(count * dtype.itemsize, ALIGNMENT)
        assert self.shared_bytes <= self._nbytes, "a team outgrew its room"
        return array

    def barrier(self, space: Space = "shared") -> None:
        if self.threads == WARP:
            asm("bar.warp.sync -1;")
        else:
            asm(f"bar.sync $barrier, {self.threads};", barrier=self._barrier)

    def any(self, truth: Truth) -> Condition:
        """A barrier that tells whether `truth` holds for any member."""
        (found,) = asm(
            "{ .reg .pred p; setp.ne.u32 p, $own, 0; "
            f"bar.red.or.pred p, $barrier, {self.threads}, p; selp.u32 $found, 1, 0, p; }}",
            found=Made(WORD),
            own=word("{}", int(truth) if isinstance(truth, bool) else truth),
            barrier=self._barrier,
        )
        return Condition(uniform(Int(found.code), 2).code)


def retyped(memory: Memory, dtype: DType, name: str) -> Memory:
    """The same address, as elements of another type."""
    typed = Memory(name, dtype, memory.space, memory.constant)
    return replace(typed, name=current().define(typed.type, f"({typed.type}){memory.name}", name))
