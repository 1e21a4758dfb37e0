"""The compile policy: every shipped Numba function is a `kernel`, a `helper`, `pasted` or `by_type`.

All compile without Numba's allocator. They cannot create or return arrays, so they write into
arrays that they are given; in exchange a slice such as `X[row]` costs no reference counting.
Division by zero gives infinity or NaN, as in NumPy.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial, wraps
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload, register_jitable

from fastml._core.cache import KernelCache

Function = Callable[..., Any]

if hasattr(os, "register_at_fork"):
    # A compilation goes on after Ctrl-C, and a child forked meanwhile would inherit it half done.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def _options(reassociate: bool) -> dict[str, Any]:
    # Never all of fastmath, which removes NaN checks. An explicit False stops a helper from
    # inheriting the setting of whichever caller compiles it first.
    fastmath = {"reassoc", "contract"} if reassociate else False
    return {"fastmath": fastmath, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def _away_from_signals(compile_for: Function, signature: Any) -> Any:
    """Compile on a thread that Ctrl-C cannot reach: raised inside llvmlite, it can free a module twice."""
    if threading.current_thread() is not threading.main_thread() or global_compiler_lock.is_locked():
        return compile_for(signature)
    pool = ThreadPoolExecutor(1)
    try:
        compiling = pool.submit(compile_for, signature)
    except RuntimeError:  # The interpreter is exiting, or has no thread to give.
        return compile_for(signature)
    finally:
        pool.shutdown(wait=False)
    return compiling.result()


def kernel(function: Function | None = None, *, reassociate: bool = False) -> Any:
    """Compile a function that Python calls: on first use, without the GIL, and cached on disk.

    `reassociate` lets LLVM reorder sums and fuse multiply-adds, which it needs to vectorise a reduction.
    """
    if function is None:
        return partial(kernel, reassociate=reassociate)
    compiled = numba.njit(nogil=True, **_options(reassociate))(function)
    with suppress(RuntimeError, OSError):  # No writable cache folder: compile in each process.
        compiled._cache = KernelCache(function)
    compiled.compile = partial(_away_from_signals, compiled.compile)
    # Sent to a worker by name, so that the worker uses its own cache.
    compiled.__reduce_ex__ = lambda _protocol: function.__qualname__
    return compiled


def helper(function: Function | None = None, *, reassociate: bool = False, inline: bool = True) -> Any:
    """Compile a function that only compiled code calls, inlined into its callers by default."""
    if function is None:
        return partial(helper, reassociate=reassociate, inline=inline)
    return register_jitable(forceinline=inline, **_options(reassociate))(function)


def pasted(function: Function) -> Any:
    """Make a helper whose source is pasted into its one caller, so that it is compiled once and not twice.

    It pays for a few dozen lines. Beyond that, Numba's analysis of the larger caller costs more.
    """
    return numba.njit(inline="always", **_options(False))(function)


def by_type(choose: Function | None = None, *, reassociate: bool = False, inline: bool = True) -> Any:
    """Make a helper whose body depends on its arguments' types.

    `choose` gets the Numba types, and returns a plain function with the same parameter names.
    """
    if choose is None:
        return partial(by_type, reassociate=reassociate, inline=inline)

    @wraps(choose)
    def compiled_only(*arguments: Any) -> Any:
        raise TypeError(f"{choose.__name__} can only be called from compiled code")

    options = {"forceinline": inline, **_options(reassociate)}
    # Not strict, since Numba would want the annotations of both functions to be equal too.
    overload(compiled_only, jit_options=options, strict=False)(choose)
    return compiled_only
