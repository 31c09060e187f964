"""The steps of a matrix product on NEON, whose multiply-adds can take one factor from any lane of a register.

So one load brings a row's inputs for four steps. The weights come one register at a time, each loaded while the one
before is in use. A tile of 6 rows and 4 vectors then takes 24 + 6 + 2 registers, which is all of them:

    load w0, and x0 ... x5
    the first column of sums gains w0 times lane 0 of x0 ... x5     meanwhile, load w1
    the second column gains w1 times lane 0                         meanwhile, load w2
    ...
    the first column gains w4 times lane 1                          meanwhile, load w5

This is assembly because the order matters. An in-order core such as the Cortex-A55 waits wherever a load's result is
needed at once, and LLVM puts loads just there. `tools/arm_estimates.py` shows what a change is worth.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from llvmlite import binding, ir

from graphrt_numba.native.cpu import HAS_NEON_TILES, IS_ARM
from graphrt_numba.native.lowering.intrinsics import Tile, Value

IS_USABLE = IS_ARM and HAS_NEON_TILES

# What one step does to one register of sums. A lane of `x` holds one float, four bytes, or two int16.
FMLA = ["fmla {sums}.4s, {w}.4s, {x}.s[{lane}]"]
SDOT = ["sdot {sums}.4s, {w}.16b, {x}.4b[{lane}]"]
SMLAL = ["smlal {sums}.4s, {w}.4h, {x}.h[{low_half}]", "smlal2 {sums}.4s, {w}.8h, {x}.h[{high_half}]"]

_LOADS_AHEAD = 4
"""So many come before the first multiply-add. By then, the two that it needs have arrived."""
_REGISTER_BYTES = 16


def _load(operand: int, size: str, pointer: int, offset: str) -> str:
    """LLVM puts the register of operand 7 for `$7`, and its name as 32 or 128 bits for `${7:s}` or `${7:q}`."""
    return f"ldr ${{{operand}:{size}}}, [${pointer}, {offset}]"


def _assembly(instructions: Sequence[str], rows: int, columns: int, steps: int, is_interleaved: bool) -> str:
    registers = steps if is_interleaved else rows
    operands = itertools.count()  # In the order of the constraints in `add_steps`.
    sums = [next(operands) for _ in range(rows * columns)]
    inputs = [next(operands) for _ in range(registers)]
    weights = [next(operands) for _ in range(2)]
    input_pointers = [next(operands) for _ in range(registers)]
    offset = next(operands)
    weight_pointer = next(operands)

    turns = range(steps * columns)
    weight_loads = [_load(weights[turn % 2], "q", weight_pointer, f"#{turn * _REGISTER_BYTES}") for turn in turns]
    size = "s" if steps == 1 else "q"
    input_loads = [_load(x, size, pointer, f"${offset}") for x, pointer in zip(inputs, input_pointers)]
    first_loads = [weight_loads[0], *input_loads]
    lines = first_loads[:_LOADS_AHEAD]
    waiting = first_loads[_LOADS_AHEAD:]
    for turn in turns:
        step, column = divmod(turn, columns)
        waiting += weight_loads[turn + 1 : turn + 2]
        for instruction in instructions:
            for row, total in enumerate(sums[column::columns]):
                x, lane = (inputs[step], row) if is_interleaved else (inputs[row], step)
                lanes = {"lane": lane, "low_half": 2 * lane, "high_half": 2 * lane + 1}
                lines.append(instruction.format(sums=f"${total}", w=f"${weights[turn % 2]}", x=f"${x}", **lanes))
                if waiting:
                    lines.append(waiting.pop(0))
    return "\n".join(lines)


def add_steps(
    builder: Any,
    instructions: Sequence[str],
    steps: int,
    tile: Tile,
    inputs: Sequence[Value],
    offset: Value,
    weights: Value,
    is_interleaved: bool = False,
) -> list[Value]:
    """One step or four, whose inputs start `offset` bytes after a pointer for each row.

    If the inputs of four rows are *interleaved*, there is a pointer for each step instead, and a lane for each row.
    """
    binding.initialize_native_asmparser()
    # "w" is any vector register, and "x" one of the first 16, which is where `smlal` can take a lane from.
    input_constraint = "=&x" if instructions is SMLAL else "=&w"
    outputs = ["=&w"] * len(tile) + [input_constraint] * len(inputs) + ["=&w"] * 2
    addresses = [*inputs, offset, weights]
    same_as_outputs = [str(number) for number in range(len(tile))]
    constraints = ",".join([*outputs, *["r"] * len(addresses), *same_as_outputs, "~{memory}"])
    operands = [*addresses, *tile]
    prototype = ir.FunctionType(ir.LiteralStructType([tile[0].type] * len(outputs)), [each.type for each in operands])
    text = _assembly(instructions, tile.kind.rows, tile.kind.vectors, steps, is_interleaved)
    results = builder.asm(prototype, text, constraints, operands, side_effect=False)
    return [builder.extract_value(results, number) for number in range(len(tile))]
