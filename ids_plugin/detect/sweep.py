"""Small trees, run on many rows at once with vector instructions.

Following one row's path costs a chain of scattered loads. It is cheaper to make every test of a small
tree for a whole tile of rows, parents first, and to move only the rows that stand on the tested node.
A large tree's crown, where most of its rows still travel together, is swept in the same way.
"""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from ids_plugin.compiled import Array
from ids_plugin.detect.model import JUMP_SHIFT, MAX_COLUMNS, NAN_RIGHT_SHIFT, Model

LANES = 64  # rows in a tile: their places fill half of AVX2's registers
NEVER = 1 << 30
BLOCK = 16 * LANES
STRIDE = BLOCK + 16  # between the columns of a transposed block: an odd number of cache lines
CROWN_FROM = 16  # trees: enough to repay transposing the rows
_CROWN_TESTS = 96
_TEST_COST = 1.6  # of one test on a tile, in steps of one row
_FIELDS = 5  # of a test: node, left child, threshold, offset in the tile, and all ones if NaN goes right


def break_even(model: Model) -> int:
    """The number of rows from which a sweep beats walking, or NEVER."""
    steps = int(model.trees["depth"].sum())
    if not steps:
        return NEVER
    tests = len(model.nodes) // 2
    rows = int(_TEST_COST * tests / steps + LANES * min(tests, 64) / 4 / steps) + 1
    return rows if rows <= LANES // 2 else NEVER


def list_tests(model: Model) -> tuple[Array, Array, Array]:
    """The tests of all trees, the number of them up to each tree's end, and the columns of the tile."""
    inner = np.flatnonzero(model.nodes["link"])
    columns, places = np.unique(model.nodes["link"][inner] & (MAX_COLUMNS - 1), return_inverse=True)
    return *_tests(model, inner, places * LANES), columns


def list_crowns(model: Model) -> tuple[Array, Array]:
    """The same for the tests that lead to each tree's first nodes. They read a whole transposed block."""
    crowns, link = [], model.nodes["link"]
    for root, end in itertools.pairwise([*model.trees["root"].tolist(), len(link)]):
        jumps = link[root : min(end, root + 2 * _CROWN_TESTS)] >> JUMP_SHIFT
        crowns.append(root + np.flatnonzero((jumps > 0) & (np.arange(len(jumps)) + jumps < 2 * _CROWN_TESTS)))
    inner = np.concatenate(crowns)
    return _tests(model, inner, (model.nodes["link"][inner] & (MAX_COLUMNS - 1)) * STRIDE)


def _tests(model: Model, inner: Array, offsets: Array) -> tuple[Array, Array]:
    link, thresholds = model.nodes["link"][inner], model.nodes["threshold"][inner]
    nan_right = (link >> NAN_RIGHT_SHIFT & 1) * 0xFFFFFFFF
    fields = [inner, inner + (link >> JUMP_SHIFT), thresholds.view(np.uint32), offsets, nan_right]
    ends = np.searchsorted(inner, np.append(model.trees["root"][1:], len(model.nodes)))
    return np.column_stack(fields).astype(np.uint32), ends


def no_tests() -> Array:
    return np.empty((0, _FIELDS), np.uint32)


def _sweep_tree(_context: Any, tests: Any, tile: Any, has_nan: Any, root: Any, leaves: Any) -> Any:
    """Write to `leaves` the node on which each row of `tile` ends. The tile is stored column by column.

    Numba would keep the rows' places in memory. As one LLVM vector they stay in registers, on any processor.
    """
    word = ir.IntType(32)
    words, floats = ir.VectorType(word, LANES), ir.VectorType(ir.FloatType(), LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, cells, out = (
            context.make_array(signature.args[k])(context, builder, arguments[k]) for k in (0, 1, 4)
        )

        def spread(value: Any) -> Any:
            first_lane = builder.insert_element(words(None), value, word(0))
            return builder.shuffle_vector(first_lane, words(None), words(None))

        def emit_loop(mind_nan: bool) -> None:
            with cgutils.for_range(builder, builder.extract_value(table.shape, 0)) as loop:
                test = builder.gep(table.data, [builder.mul(loop.index, loop.index.type(_FIELDS))])
                node, left, threshold, offset, nan_right = (
                    builder.load(builder.gep(test, [word(k)])) for k in range(_FIELDS)
                )
                column = builder.bitcast(builder.gep(cells.data, [offset]), floats.as_pointer())
                values, at = builder.load(column, align=4), builder.load(places)
                above = builder.fcmp_ordered(">", values, builder.bitcast(spread(threshold), floats))
                right = builder.sext(above, words)
                if mind_nan:
                    missing = builder.sext(builder.fcmp_unordered("uno", values, values), words)
                    right = builder.or_(right, builder.and_(missing, spread(nan_right)))
                here = builder.icmp_unsigned("==", at, spread(node))
                builder.store(builder.select(here, builder.sub(spread(left), right), at), places)

        places = cgutils.alloca_once_value(builder, spread(arguments[3]))
        with builder.if_else(arguments[2]) as branches:
            for branch, mind_nan in zip(branches, (True, False), strict=True):
                with branch:
                    emit_loop(mind_nan)
        builder.store(builder.load(places), builder.bitcast(out.data, words.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.void(tests, tile, types.boolean, types.uint32, leaves), generate


sweep_tree: Any = intrinsic(_sweep_tree)
