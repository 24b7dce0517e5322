"""Vector instructions for a few floats side by side, which Numba would take one at a time.

They are written as LLVM vectors, so they suit any processor. The arrays are flat float32 ones.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic

_WORD = ir.IntType(32)


def _pointers(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> list[Any]:
    """Where each of the first arguments, which are arrays, begins."""
    arrays = zip(signature.args[:count], arguments, strict=False)
    return [context.make_array(kind)(context, builder, value).data for kind, value in arrays]


def _vector_at(builder: Any, pointer: Any, length: int, at: int = 0) -> Any:
    floats = ir.VectorType(ir.FloatType(), length)
    return builder.bitcast(builder.gep(pointer, [_WORD(at)]), floats.as_pointer())


def _store(_context: Any, out: Any, values: Any) -> Any:
    """Write a tuple to the start of an array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (pointer,) = _pointers(context, builder, signature, arguments, 1)
        builder.store(arguments[1], builder.bitcast(pointer, arguments[1].type.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.void(out, UniTuple(types.float32, len(values))), generate


store: Any = intrinsic(_store)


def adder(length: int) -> Callable[..., None]:
    """`add(out, new, old, keep)` writes `new + old`, or `new` alone unless `keep`."""

    def typing(_context: Any, out: Any, new: Any, old: Any, keep: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointers = _pointers(context, builder, signature, arguments, 3)
            target, *terms = (_vector_at(builder, pointer, length) for pointer in pointers)
            fresh, kept = (builder.load(term, align=4) for term in terms)
            builder.store(builder.select(arguments[3], builder.fadd(fresh, kept), fresh), target, align=4)
            return context.get_dummy_value()

        return types.void(out, new, old, types.boolean), generate

    return intrinsic(typing)  # type: ignore[no-any-return]


def _by_part(emit: Callable[[Any, Any, Any, int], None], parts: int) -> Callable[..., None]:
    """A function of two arrays and a number below `parts`, with code of its own for each number."""

    def typing(_context: Any, out: Any, source: Any, part: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointers = _pointers(context, builder, signature, arguments, 2)
            for number in range(parts):
                with cgutils.ifnot(builder, builder.icmp_signed("!=", arguments[2], cgutils.intp_t(number))):
                    emit(builder, *pointers, number)  # type: ignore[call-arg]
            return context.get_dummy_value()

        return types.void(out, source, types.intp), generate

    return intrinsic(typing)  # type: ignore[no-any-return]


def copier(starts: Sequence[int]) -> Callable[..., None]:
    """`copy(out, source, part)` copies the columns from `starts[part]` up to the next start."""

    def emit(builder: Any, out: Any, source: Any, part: int) -> None:
        columns = starts[part + 1] - starts[part], starts[part]
        values = builder.load(_vector_at(builder, source, *columns), align=4)
        builder.store(values, _vector_at(builder, out, *columns), align=4)

    return _by_part(emit, len(starts) - 1)


def divider(starts: Sequence[int], terms: Sequence[tuple[int, int]], length: int) -> Callable[..., None]:
    """`divide(out, source, part)` fills the same columns, each with the ratio of its `terms` in `source`.

    `source` has `length` values. A denominator below 1 counts as 1.
    """

    def emit(builder: Any, out: Any, source: Any, part: int) -> None:
        values = builder.load(_vector_at(builder, source, length), align=4)
        above, below = (
            builder.shuffle_vector(values, values, ir.VectorType(_WORD, len(places))(list(places)))
            for places in zip(*terms[starts[part] : starts[part + 1]], strict=True)
        )
        ones = below.type([1.0] * below.type.count)
        below = builder.select(builder.fcmp_ordered(">", below, ones), below, ones)
        target = _vector_at(builder, out, below.type.count, starts[part])
        builder.store(builder.fdiv(above, below), target, align=4)

    return _by_part(emit, len(starts) - 1)
