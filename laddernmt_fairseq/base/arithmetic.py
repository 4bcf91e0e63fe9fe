"""Integer arithmetic for padding and splitting."""


def divide_up(count: int, size: int) -> int:
    """Return `count / size`, rounded up."""
    return (count + size - 1) // size


def round_up(count: int, multiple: int) -> int:
    """Return the least multiple of `multiple` that is at least `count`."""
    return divide_up(count, multiple) * multiple
