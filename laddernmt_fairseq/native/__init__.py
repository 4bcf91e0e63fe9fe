"""The engine for non-autoregressive models, in C++. The package also works without its compiled module, `_engine`."""

import os
from importlib import import_module

from ..base.errors import UserError, require

# This variable names the kernels to use in place of the fastest, to measure or to test them.
KERNELS_VARIABLE = "LADDERNMT_KERNELS"
BUILD_ADVICE = "install a compiler, and then this package again"


def why_missing() -> str | None:
    """Return why the compiled module cannot be used, or None if it can."""
    try:
        import_module(f"{__name__}._engine")
    except ModuleNotFoundError:
        return "the native engine was not built when this package was installed, which takes GCC or Clang"
    except ImportError as error:
        return f"the native engine does not load ({error})"
    return None


def require_built(purpose: str, advice: str = BUILD_ADVICE) -> None:
    if reason := why_missing():
        raise UserError(f"{purpose}, but {reason}: {advice}")


def chosen_kernels() -> str:
    """Return the name of the instruction set that the engine will use."""
    from ._engine import usable_kernels

    usable = usable_kernels()
    name = os.environ.get(KERNELS_VARIABLE) or usable[0]
    require(name in usable, f"{KERNELS_VARIABLE} is {name}, but this processor has only {', '.join(usable)}")
    return name
