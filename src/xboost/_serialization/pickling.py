"""Pickle public objects without the names of private modules, classes or attributes."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, Self

from xboost._serialization.archive import FORMAT_VERSION
from xboost._serialization.migration import upgrade_record
from xboost._serialization.records import Record

_RECORD_KEY = "__xboost__"


class RecordPickleMixin:
    """Replaces the private attributes in the pickled state by one versioned record, and keeps the others."""

    #: The attributes excluded from the state: those that `_make_record` covers, and caches.
    _private_attributes: ClassVar[tuple[str, ...]]
    #: The function in `migration` that extracts the record from a version-1 state.
    _convert_v1_state: ClassVar[Callable[[Record], Record]]

    def _make_record(self) -> Record:
        raise NotImplementedError

    def _restore_record(self, record: Record) -> None:
        """Set the private attributes from the result of `_make_record`. The others are set already."""
        raise NotImplementedError

    def __getstate__(self) -> Record:
        state: Record = super().__getstate__() or {}  # type: ignore[assignment]
        if type(self).__setstate__ is not RecordPickleMixin.__setstate__:
            return dict(state)  # The override may only update `__dict__`, which would lose the record.
        public_state = {name: value for name, value in state.items() if name not in self._private_attributes}
        return public_state | {_RECORD_KEY: {"version": FORMAT_VERSION, **self._make_record()}}

    def __setstate__(self, state: Record) -> None:
        state = dict(state)
        record = state.pop(_RECORD_KEY, None) or {"version": 1, **type(self)._convert_v1_state(state)}
        if (version := record["version"]) > FORMAT_VERSION:
            raise ValueError(
                f"This pickle is from a newer xboost: it has format version {version}, and this xboost reads "
                f"up to {FORMAT_VERSION}. Upgrade xboost."
            )
        getattr(super(), "__setstate__", vars(self).update)(state)
        self._restore_record(upgrade_record(record, version))

    def __copy__(self) -> Self:
        """Share the private attributes and their caches, instead of rebuilding them from a record."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other
