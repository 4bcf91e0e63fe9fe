"""Workarounds for fairseq's data folders and batch iterators."""

import os
from pathlib import Path
from typing import Any

from fairseq import utils


def allow_colons_in_folders() -> None:
    """Let a data folder's name hold colons. fairseq would split it into shards at each one."""
    stock_split = utils.split_paths

    def split(paths: str, *args: Any, **options: Any) -> list[str]:
        return [paths] if os.path.isdir(paths) else stock_split(paths, *args, **options)

    utils.split_paths = split


def shards_of(data: str) -> list[Path]:
    """Return the folders that fairseq's DATA names. Colons separate them, unless DATA itself is a folder."""
    return [Path(data)] if os.path.isdir(data) else list(map(Path, utils.split_paths(data)))


def keep_last_batch(iterator_options: dict[str, Any]) -> dict[str, Any]:
    """Return the options with which a batch iterator keeps every sentence.

    fairseq 0.12.3 silently drops a last batch that is no multiple of --required-batch-size-multiple. That flag is 8 by
    default, so up to 7 sentences would go untranslated and unscored.
    """
    return iterator_options | {"required_batch_size_multiple": 1}


def resume_past_the_end(iterator: Any) -> Any:
    """Make the iterator start the next epoch if its stored position is past the end of this one.

    That happens with larger batches or more ranks, and fairseq would give up.
    """
    stock_load = iterator.load_state_dict

    def load(state: dict[str, Any]) -> None:
        past = state.get("iterations_in_epoch", 0) >= len(iterator)
        stock_load(state | {"epoch": state["epoch"] + 1, "iterations_in_epoch": 0} if past else state)

    iterator.load_state_dict = load
    return iterator


def is_for_trainer(load_dataset_options: dict[str, Any]) -> bool:
    """Return whether the trainer is loading this split. A task is not told, but only the trainer passes this option."""
    return "data_selector" in load_dataset_options
