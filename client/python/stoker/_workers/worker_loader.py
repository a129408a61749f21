"""torch's loader as Stoker itself uses it, which stoker.install() leaves alone."""

import functools
from typing import Any

from stoker._torch import TorchLoader, torch


@functools.cache
def _seeded_iterator_class() -> Any:
    base: Any = torch.utils.data.dataloader._MultiProcessingDataLoaderIter

    class SeededIterator(base):  # type: ignore[misc]
        def __init__(self, loader: "WorkerLoader") -> None:
            self._given_seed = loader.base_seed
            super().__init__(loader)

        # torch draws it and starts the workers in one call.
        _base_seed = property(lambda self: self._given_seed, lambda self, drawn: None)

    return SeededIterator


class WorkerLoader(TorchLoader):  # type: ignore[misc]
    # If set, its workers get this in the place of the seed that it draws.
    base_seed: int | None = None

    def _get_iterator(self) -> Any:
        module = torch.utils.data.dataloader
        if self.num_workers == 0:
            return module._SingleProcessDataLoaderIter(self)
        if self.base_seed is None:
            return module._MultiProcessingDataLoaderIter(self)
        return _seeded_iterator_class()(self)
