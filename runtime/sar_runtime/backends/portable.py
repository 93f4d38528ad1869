"""A back end that can be taken to another process, by a fork or by a pickle."""

import os
import threading
from collections.abc import Mapping
from typing import Any, ClassVar

from sar_runtime.backends import Backend, open_backend
from sar_runtime.errors import BackendError
from sar_runtime.model.runnable import Runnable

_SPARES = 4


class PortableBackend:
    """Opens a back end as `open_backend` does, and the same one again in each other process.

    There it opens on first use: an error while unpickling would kill a pool's worker, and leave
    the pool waiting for ever.
    """

    # A pool unpickles a copy for each task, so a copy that is dropped leaves its back end here.
    _spares: ClassVar[dict[str, Backend]] = {}
    # By process, because a fork may copy a lock while it is held.
    _locks: ClassVar[dict[int, threading.Lock]] = {}

    _backend: Backend | None = None
    _is_copy = False
    _closed = False

    def __init__(self, model: Runnable, name: str, settings: Mapping[str, Any]) -> None:
        self._backend = open_backend(model, name, **settings)
        # Never `auto`, which would quietly take the CPU where the GPU is out of reach.
        self._model, self._name, self._settings = model, self._backend.name, settings

    def get(self) -> Backend:
        """This process's back end."""
        backend = self._backend
        return self._reopen() if backend is None or backend.inherited else backend

    def close(self) -> None:
        with self._lock():
            self._closed = True
        if self._backend:
            self._backend.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_backend": None, "_is_copy": True}

    def __del__(self) -> None:
        if self._is_copy and self._backend and not self._backend.closed:
            self._spares[self._key()] = self._backend
            for key in list(self._spares)[:-_SPARES]:
                self._spares.pop(key, None)

    def _reopen(self) -> Backend:
        with self._lock():
            if self._closed:
                raise BackendError(f"the {self._name} back end is closed")
            backend = self._backend or self._spares.pop(self._key(), None)
            if backend is None or backend.inherited:
                backend = open_backend(self._model, self._name, **self._settings)
            self._backend = backend
            return backend

    def _key(self) -> str:
        return repr((self._model.hash, self._name, self._settings))

    def _lock(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())
