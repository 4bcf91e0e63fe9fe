"""Making fairseq's commands report a user's mistake without a traceback."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from torch.multiprocessing import ProcessRaisedException

from ..base.errors import UserError

# The ranks that fairseq spawns for GPUs report only the text of their traceback.
_SPAWNED_MISTAKE = re.compile(rf"^{UserError.__module__}\.UserError: (.*)\s*\Z", re.MULTILINE)
# Matches the line of an error in which CUDA, cuBLAS, cuDNN or torch on a CPU reports a lack of memory.
OUT_OF_MEMORY = re.compile(r"^(?! ).*(?:out of memory|ALLOC_FAILED|can't allocate memory).*", re.MULTILINE)


def show_mistakes_in_one_line() -> None:
    """Make fairseq's commands print a `UserError`, or a lack of memory, in one line. Other programs are left alone."""
    if "fairseq_cli" not in sys.modules:
        return
    stock_hook = sys.excepthook

    def show(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if isinstance(error, UserError):
            message = str(error)
        elif isinstance(error, ProcessRaisedException) and (found := _SPAWNED_MISTAKE.search(str(error))):
            message = found[1]
        elif isinstance(error, (RuntimeError, ProcessRaisedException)) and (found := OUT_OF_MEMORY.search(str(error))):
            message = f"out of memory: free some, or choose a smaller model or a lower --max-tokens ({found[0]})"
        else:
            return stock_hook(kind, error, traceback)
        sys.stderr.write(f"{Path(sys.argv[0]).name}: error: {message}\n")

    sys.excepthook = show
    os.environ.setdefault("HYDRA_FULL_ERROR", "1")  # Or else Hydra prints each error itself.
