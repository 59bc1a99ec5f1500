"""Front ends that put the gate where agents run. Each only translates; the gate decides."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around an adapter's imports of its framework."""
    try:
        yield
    except ImportError as error:
        message = f"{error}; this adapter needs `pip install 'sealguard[{extra}]'`"
        raise ImportError(message, name=error.name) from error
