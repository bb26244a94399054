"""Run the steps in call.json with the kernels in this folder, and check the result against NumPy.

The exit code is 0 if it is right, 1 if it is wrong or a kernel fails, and 2 if there is no way to tell.
"""

import argparse
import json
import sys
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from . import arrays, check

FOLDER = Path(__file__).resolve().parent


def run(call: dict[str, Any], device: Any, before: list[Any], options: argparse.Namespace) -> list[Any]:
    """Print each step's time, and return the blocks of memory as the call leaves them."""
    flags = call["compiler_options"] + options.options.split()
    kernels = {}
    for file, kernel in call["kernels"].items():
        try:
            kernels[file] = device.compile((FOLDER / file).read_text("utf-8"), file, flags, **kernel)
        except device.Error:
            print(f"{file} does not compile")  # not every compiler names it
            raise
    blocks = [device.upload(block) for block in before]
    scratch = device.upload(np.full(call["scratch_bytes"] + 1, 0xFF, np.uint8))
    files = {each["table"] for step in call["steps"] for each in step["arguments"] if "table" in each}
    tables = {file: device.upload(np.load(FOLDER / file, allow_pickle=False)) for file in files}

    def values(argument: dict[str, Any]) -> Any:
        if "table" in argument:
            return [tables[argument["table"]]]
        if "scalar" in argument:
            return [np.array(call["scalars"][argument["scalar"]][argument["part"]], argument["dtype"])]
        if "value" in argument:
            return [np.array(argument["value"], argument["dtype"])]
        memory, offset = scratch, argument["offset"]
        if argument["operand"] is not None:
            operand = call["operands"][argument["operand"]]
            memory, offset = blocks[operand["block"]], offset + operand["offset"]
        if "map" in argument:
            return [device.tensor_map(memory, offset, **argument["map"])]
        return device.pointer(memory, offset)

    launches = [
        (kernels[step["kernel"]], step["groups"], step["threads"], [*chain(*map(values, step["arguments"]))])
        for step in call["steps"]
    ]
    times = []
    for _ in range(options.runs):
        for memory, block in zip(blocks, before, strict=True):
            device.upload(block, memory)
        times.append([device.launch(*launch) for launch in launches])
    medians = np.median(times, axis=0) * 1e6
    for number, (step, microseconds) in enumerate(zip(call["steps"], medians, strict=True), 1):
        print(f"step {number}: {microseconds:12.1f} us  {step['title']} ({step['kernel']})")
    print(f"time: {medians.sum():.1f} us")
    return [device.download(memory, block.nbytes) for memory, block in zip(blocks, before, strict=True)]


def main() -> int:
    call = json.loads((FOLDER / "call.json").read_text("utf-8"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=arrays.PATTERNS, default=call["data"])
    parser.add_argument("--seed", type=int, default=call["seed"])
    parser.add_argument("--device", type=int, help="its number; by default, the one of the same name")
    parser.add_argument("--options", default="", help="more for the compiler, as in --options=-DNAME")
    parser.add_argument("--runs", type=int, default=3, help="of which the median time is printed")
    parser.add_argument("--no-check", action="store_true", help="only time it")
    options = parser.parse_args()
    if options.runs < 1 or options.seed < 0:
        parser.error("--runs is at least 1, and --seed at least 0")
    try:
        device = import_module(f"on_{call['backend']}").Device(options.device, call["device"])
    except (ImportError, RuntimeError) as error:
        print(f"error: no {call['backend']} device to run on: {error}", file=sys.stderr)
        return 2
    print(f"{call['operation']} on {device.name}, {options.data} data, seed {options.seed}")
    described = call["operation"], call["options"], call["operands"], call["block_bytes"]
    before = arrays.make_blocks(*described, options.data, options.seed)
    try:
        after = run(call, device, before, options)
    except (device.Error, OSError) as error:
        print(f"FAILED: {error}")
        return 1
    return 0 if options.no_check else check.verdict(call, before, after)


if __name__ == "__main__":
    sys.exit(main())
