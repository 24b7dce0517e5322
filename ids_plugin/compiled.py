"""How this package uses Numba: two decorators, their cache, and a few machine instructions.

Compiled code allocates nothing. Callers pass in every array, which lets Numba leave out reference
counting. Numba checks no bounds either, unless NUMBA_BOUNDSCHECK=1 is set, as the fuzz tests do.
"""

import functools
import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy.typing as npt
import platformdirs
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.extending import intrinsic

Array: TypeAlias = npt.NDArray[Any]
Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads and writes its fields in place."""

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parent.parent
_OWN_IMPORT = re.compile(r"^from (ids_plugin[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    users_choice = numba.config.CACHE_DIR
    cache = Path(users_choice or platformdirs.user_cache_dir("ids-plugin"))
    # Numba notices edits to a kernel's own file only, so the folder is named after all that it imports.
    numba.config.CACHE_DIR = str(cache / f"{_fingerprint(function.__module__)}-{numba.config.BOUNDSCHECK}")
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = users_choice


def inline(function: Function) -> Function:
    """Compile a function that compiled code calls, into each of its callers."""
    return cast(Function, numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says once why nothing seems to happen. Numba calls it only when its cache has no machine code."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("ids_plugin."):
            _announce_compile()

    def on_end(self, ended: Any) -> None:
        """There is nothing to add."""


@functools.cache
def _announce_compile() -> None:
    logging.getLogger(__name__).info("Compiling for this machine. It takes under a minute, and is kept.")


event.register("numba:compile", _CompileNotice())


@functools.cache
def _fingerprint(module: str) -> str:
    """Of the module's text, and of all that it imports from this package, however indirectly."""
    modules = [module]
    for each in modules:
        modules += [name for name in _imports(each) if name not in modules]
    return hashlib.sha256("".join(map(_source, modules)).encode()).hexdigest()[:16]


@functools.cache
def _imports(module: str) -> list[str]:
    found = []
    for parent, names in _OWN_IMPORT.findall(_source(module)):
        # What is taken from a package may be its modules.
        found += [parent] if _source(parent) else [f"{parent}.{name}" for name in re.findall(r"\w+", names)]
    return found


@functools.cache
def _source(module: str) -> str:
    """Empty for a package."""
    path = _ROOT / (module.replace(".", "/") + ".py")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


def _instruction(typing: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typing))


@_instruction
def popcount(_context: Any, word: Any) -> Any:
    """The number of set bits in a 64-bit word."""
    return types.int64(word), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@_instruction
def folded_product(_context: Any, left: Any, right: Any) -> Any:
    """The two halves of the 128-bit product of two 64-bit words, XORed."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), word)

    return types.uint64(types.uint64, types.uint64), generate


@_instruction
def _prefetch(_context: Any, array: Any, index: Any, offset: Any) -> Any:

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        address = builder.gep(address, [arguments[2]])
        number = cgutils.int32_t
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        instruction = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(instruction, [address, number(1), number(3), number(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64), generate


@inline
def prefetch(array: Array, index: int, offset: int = 0) -> None:
    """Start loading the cache line `offset` bytes into `array[index]`. Going out of bounds is harmless."""
    _prefetch(array, index, offset)
