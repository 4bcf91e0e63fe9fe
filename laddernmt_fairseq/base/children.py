"""Keeping a child of `multiprocessing` from outliving a parent that was killed."""

import multiprocessing
import os
import threading


def exit_with_parent() -> None:
    """Start a thread that ends this process when its parent ends."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
