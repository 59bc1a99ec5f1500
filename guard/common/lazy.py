"""An attribute that is worked out on first use."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, get_origin

from msgspec import Struct

ValueT = TypeVar("ValueT")


class lazy(Generic[ValueT]):
    """`functools.cached_property` without its lock, which before Python 3.12 all instances share.

    Racing threads may each work the value out, so it must not matter which of them wins.
    """

    def __init__(self, method: Callable[[Any], ValueT]) -> None:
        self._method, self.__doc__ = method, method.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        # Writing to the instance's `__dict__` would slow down all its other attributes.
        self._name, self._set = name, setattr if issubclass(owner, Struct) else object.__setattr__

    def __get__(self, instance: object, owner: object = None) -> ValueT:
        if instance is None:
            return self  # type: ignore[return-value]
        self._set(instance, self._name, value := self._method(instance))
        return value


class shared(lazy[ValueT]):
    """A `lazy` of which racing threads all get the same value, so that its identity may matter."""

    def __get__(self, instance: object, owner: object = None) -> ValueT:
        if instance is None:
            return self  # type: ignore[return-value]
        first: ValueT = vars(instance).setdefault(self._name, self._method(instance))
        return first


def fresh(container: Callable[[], ValueT], *, is_shared: bool = False) -> lazy[ValueT]:
    """An attribute that starts as an empty container, which most instances never need."""
    empty = get_origin(container) or container
    return (shared if is_shared else lazy)(lambda _: empty())
