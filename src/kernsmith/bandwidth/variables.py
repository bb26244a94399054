"""TransferBench's environment variables: those that kernsmith obeys, and those that it only recognises."""

from collections.abc import Sequence
from typing import NamedTuple

from .transfers import MOST_ENDS, MOST_TESTS, MOST_THREADS, MOST_TRANSFERS, MOST_WORKERS

SWITCH = (0, 1)
_MANY = 10**9
_BLOCKS, _UNROLLS = range(64, 1025, 64), (1, 2, 3, 4, 5, 6, 7, 8, 16, 32)
_WORKERS, _INDICES = range(1, MOST_WORKERS + 1), range(1024)


class Variable(NamedTuple):
    default: int | str | tuple[int, ...] | None
    """A tuple makes it a list. None leaves it to the preset or the machine."""
    allowed: Sequence[int] | None
    """None for text."""
    meaning: str


VARIABLES = {
    "NUM_ITERATIONS": Variable(10, range(-_MANY, _MANY + 1), "Timed runs; below 0, seconds; 0, until Ctrl-C"),
    "NUM_WARMUPS": Variable(3, range(_MANY + 1), "Runs before the timed ones"),
    "NUM_SUBITERATIONS": Variable(1, range(10**6 + 1), "Repeats within a run; 0 runs until Ctrl-C"),
    "USE_SINGLE_STREAM": Variable(None, SWITCH, "One launch carries all of a device's kernel transfers"),
    "USE_HIP_EVENTS": Variable(1, SWITCH, "Time a device's work by its events, not by the host's clock"),
    "ALWAYS_VALIDATE": Variable(0, (-1, 0, 1), "Verify after the last run (0), after each (1) or never (-1)"),
    "VALIDATE_SOURCE": Variable(0, SWITCH, "Verify the sources too"),
    "FILL_PATTERN": Variable("", None, "Hexadecimal bytes to repeat in the sources"),
    "BYTE_OFFSET": Variable(0, range(0, (1 << 30) + 1, 4), "Bytes from each allocation's start to its data"),
    "BLOCK_BYTES": Variable(256, range(4, (1 << 28) + 1, 4), "Sub-executors' slices are multiples of this"),
    "GFX_WAVE_ORDER": Variable(0, range(6), "Order of tiles: 0 UWC, 1 UCW, 2 WUC, 3 WCU, 4 CUW, 5 CWU"),
    "GFX_WORD_SIZE": Variable(4, (1, 2, 4), "Floats in one access"),
    "GFX_TEMPORAL": Variable(0, range(4), "Non-temporal accesses: 0 none, 1 loads, 2 stores, 3 both"),
    "GFX_BLOCK_SIZE": Variable(256, _BLOCKS, "Threads in a block"),
    "GFX_UNROLL": Variable(4, _UNROLLS, "Words that a thread loads before it stores"),
    "GFX_SINGLE_TEAM": Variable(1, SWITCH, "Sub-executors interleave, and do not take a slice each"),
    "GFX_SE_TYPE": Variable(0, range(2), "A sub-executor is a block (0) or a warp (1)"),
    "GFX_BLOCK_ORDER": Variable(0, range(3), "Transfers' blocks: 0 in sequence, 1 in turns, 2 shuffled"),
    "MIN_VAR_SUBEXEC": Variable(1, _WORKERS, "Fewest sub-executors that a search tries"),
    "MAX_VAR_SUBEXEC": Variable(
        0, range(MOST_TESTS + 1), "Most that it tries; 0 shares out the compute units"
    ),
    "SAMPLING_FACTOR": Variable(1, range(1, 1025), "Sizes in each doubling of a size sweep"),
    "SWEEP_MIN_POW2": Variable(10, range(2, 49), "A size sweep starts at this power of two"),
    "SWEEP_MAX_POW2": Variable(29, range(2, 49), "A size sweep ends at this power of two"),
    "OUTPUT_TO_CSV": Variable(0, SWITCH, "As --csv"),
    "HIDE_ENV": Variable(0, SWITCH, "Leave the settings out of the report"),
    "SHOW_ITERATIONS": Variable(0, SWITCH, "Report each timed run"),
    "SHOW_PERCENTILES": Variable((), range(101), "Report these percentiles of each transfer's time"),
    "SHOW_DETAILS": Variable(0, SWITCH, "Presets: report each test in full before the table"),
    "GFX_TRANSFER": Variable("R0G0->R0G0->R0G0", None, "gfxsweep: the transfers, as bare triples"),
    "NUM_TRANSFERS": Variable(None, range(1, MOST_TRANSFERS + 1), "gfxsweep: how many triples there are"),
    "WAVE_ORDERS": Variable((0,), range(6), "gfxsweep: values of GFX_WAVE_ORDER"),
    "WORDSIZES": Variable((4,), (1, 2, 4), "gfxsweep: values of GFX_WORD_SIZE"),
    "TEMPORAL_MODES": Variable((0,), range(4), "gfxsweep: values of GFX_TEMPORAL"),
    "BLOCKSIZES": Variable((256, 512, 768, 1024), _BLOCKS, "gfxsweep, hbm: values of GFX_BLOCK_SIZE"),
    "UNROLLS": Variable((1, 2, 4, 8), _UNROLLS, "gfxsweep, hbm: values of GFX_UNROLL"),
    "NUM_SUB_EXECS": Variable((4, 8, 16, 32, 64), _WORKERS, "gfxsweep, hbm: sub-executors of each transfer"),
    "TIMING_MODE": Variable(
        0,
        (-1, 0, 1, 2),
        "gfxsweep: 0 all by the host's clock, 1 fastest executor, 2 fastest transfer, -1 by case",
    ),
    "VERBOSE": Variable(0, SWITCH, "gfxsweep: report each cell's transfers too"),
    "NUM_CPU_DEVICES": Variable(None, _INDICES, "Presets: use only the first so many NUMA nodes"),
    "NUM_GPU_DEVICES": Variable(None, _INDICES, "Presets: use only the first so many devices"),
    "CPU_MEM_TYPE": Variable(0, range(5), "p2p, scaling: 0 pinned or 4 pageable host memory"),
    "GPU_MEM_TYPE": Variable(0, range(4), "p2p, scaling, schmoo: 0 device or 3 managed memory"),
    "MEM_TYPE": Variable(0, range(4), "a2a, hbm: 0 device or 3 managed memory"),
    "NUM_CPU_SE": Variable(4, range(1, MOST_THREADS + 1), "p2p, sweep: threads of a CPU transfer"),
    "NUM_GPU_SE": Variable(4, _WORKERS, "p2p, sweep: sub-executors of a kernel transfer"),
    "USE_REMOTE_READ": Variable(0, SWITCH, "p2p, a2a: the destination executes, not the source"),
    "USE_GPU_DMA": Variable(0, SWITCH, "p2p: devices use their copy engines"),
    "P2P_MODE": Variable(0, range(3), "p2p: 1 one way, 2 both ways at once, 0 each"),
    "A2A_MODE": Variable(
        "0", None, f"a2a: 0 copy, 1 read, 2 write, or SOURCES:DESTINATIONS up to {MOST_ENDS}"
    ),
    "A2A_LOCAL": Variable(0, SWITCH, "a2a: include each device's transfer to itself"),
    "NUM_SUB_EXEC": Variable(8, _WORKERS, "a2a: sub-executors of each transfer"),
    "USE_DMA_EXEC": Variable(0, SWITCH, "a2a: use the copy engines"),
    "LOCAL_IDX": Variable(0, _INDICES, "scaling, schmoo: the device that executes"),
    "REMOTE_IDX": Variable(1, _INDICES, "schmoo: the other device"),
    "SWEEP_MIN": Variable(1, _WORKERS, "scaling, schmoo: fewest sub-executors; sweep: fewest transfers"),
    "SWEEP_MAX": Variable(
        32, range(MOST_TESTS + 1), "scaling, schmoo: most sub-executors; sweep: most transfers"
    ),
    "SWEEP_SRC": Variable("CG", None, "sweep: letters of the sources"),
    "SWEEP_EXE": Variable("CDG", None, "sweep: letters of the executors"),
    "SWEEP_DST": Variable("CG", None, "sweep: letters of the destinations"),
    "SWEEP_TEST_LIMIT": Variable(0, range(MOST_TESTS + 1), "sweep: stop after so many tests"),
    "SWEEP_TIME_LIMIT": Variable(0, range(_MANY + 1), "sweep: stop after so many seconds"),
    "SWEEP_RAND_BYTES": Variable(0, SWITCH, "sweep: give each transfer a random size up to SIZE"),
    "SWEEP_SEED": Variable(None, range(1 << 32), "sweep: the seed of random choices"),
    "SWEEP_FILE": Variable("", None, "sweep: save the tests in this config file"),
    "CONTINUE_ON_ERROR": Variable(0, SWITCH, "sweep: go on after a failed test"),
    "GPU_INDICES": Variable((), _INDICES, "hbm: the devices, if not all"),
    "ELEM_BYTES": Variable((16, 8), (4, 8, 16), "hbm: bytes in one access"),
    "TEMPORAL_MASK": Variable(3, (1, 2, 3), "hbm: 1 ordinary loads, 2 non-temporal loads, 3 each"),
    "CRITERIA": Variable(0, range(3), "hbm: report the best (0), mean (1) or worst (2) run"),
}

_WITHOUT_EFFECT = {
    "each kernel is generated for its own sources and destinations": "GFX_KERNEL KERNELS GPU_KERNEL",
    "it needs AMD's HIP or HSA": "CU_MASK XCC_PREF_TABLE USE_XCC_FILTER USE_HSA_DMA GPU_MAX_HW_QUEUES "
    "HSA_ENABLE_SDMA USE_FINE_GRAIN A2A_DIRECT SWEEP_XGMI_MIN SWEEP_XGMI_MAX TB_WALLCLOCK_RATE",
    "kernsmith drives no NICs": "IB_GID_INDEX IB_PORT_NUMBER ROCE_VERSION IP_ADDRESS_FAMILY NIC_CHUNK_BYTES "
    "NIC_CQ_POLL_BATCH NIC_RELAX_ORDER CLOSEST_NIC NUM_QUEUE_PAIRS USE_RDMA_READ TB_NIC_FILTER",
    "kernsmith runs on one node": "TB_RANK TB_NUM_RANKS TB_MASTER_ADDR TB_MASTER_PORT TB_FORCE_SINGLE_POD "
    "NUM_RESULTS",
    "kernsmith lacks that option": "FILL_COMPRESS VALIDATE_DIRECT USE_INTERACTIVE SHOW_BORDERS SHOW_EXTRA "
    "SHOW_MIN_ONLY NUM_BUFFERS PREWARM_MSEC USE_WALLCLOCK USE_SPRAY USE_PCIE_INDEX USE_PREP_KERNEL "
    "SHARED_MEM_BYTES OUTPUT_FORMAT EXE_INDEX SWEEP_DIR TB_DUMP_CFG_FILE TB_DUMP_LINES TB_VERBOSE "
    "TB_STORAGE_PATHS",
}
WITHOUT_EFFECT = {name: reason for reason, names in _WITHOUT_EFFECT.items() for name in names.split()}


def flag(name: str) -> str:
    return "--" + name.lower().replace("_", "-")
