"""A loader that keeps one iterator over an endless sampler, as some detection libraries have."""

import itertools


class Repeated:
    def __init__(self, sampler):
        self.sampler = sampler

    def __iter__(self):
        return itertools.chain.from_iterable(itertools.repeat(self.sampler))


def endless_loader_class(base):
    class Endless(base):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            vars(self).update(batch_sampler=Repeated(self.batch_sampler), running=None)

        def __len__(self):
            return len(self.batch_sampler.sampler)

        def __iter__(self):
            if self.running is None:
                self.running = self._get_iterator()
            return itertools.islice(self.running, len(self))

        def reset(self):
            if hasattr(self.running, "_workers"):
                self.running._shutdown_workers()
            self.running = None

    return Endless
