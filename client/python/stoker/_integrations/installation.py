"""install() and uninstall(). Importing this does not import torch.

A loader stays an object of its own class, with torch's attributes and samplers. Only the iterator
that torch would make for a pass is exchanged, so subclasses and isinstance() need nothing more.
"""

import base64
import contextlib
import functools
import importlib
import inspect
import os
import pickle
import sys
from typing import Any

from stoker._checks import CACHE_LEVELS, EXECUTIONS, choice
from stoker._errors import ConfigError
from stoker._startup.sitecustomize import FOLDER, VARIABLE, when_imported

# torch refuses these arguments without workers.
_OF_WORKERS = ("prefetch_factor", "persistent_workers", "timeout", "multiprocessing_context")
_TORCHS = ("num_workers", "pin_memory", *_OF_WORKERS)
_STOKERS = (
    *("cache", "threads", "service", "execution", "seed", "on_error", "max_errors"),
    *("device", "dtype", "channels_last", "output", "batch_transform"),
)
# The variable's value if there are no defaults, and if they cannot be pickled.
_PLAIN, _UNPICKLABLE = "1", "?"


class _Installation:
    def __init__(self, defaults: dict[str, Any] | str) -> None:
        """A string holds the parent's defaults, to be unpickled once their classes exist."""
        self._given = defaults

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        if isinstance(self._given, dict):
            return self._given
        if self._given == _UNPICKLABLE:
            raise ConfigError(
                "the parent process gave stoker.install() a value that cannot be pickled; call "
                "install() in this process too"
            )
        return {} if self._given == _PLAIN else dict(pickle.loads(base64.b64decode(self._given)))


_current: _Installation | None = None
_is_watching = False


class _Mark:
    """Stored on each loader that was built under install()."""

    def __init__(self, loader: Any, installation: _Installation) -> None:
        self.loader_id, self.installation = id(loader), installation
        self.served: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle of the loader opens without Stoker."""
        return bool, (True,)


def _serving() -> Any:
    return importlib.import_module("stoker._integrations.served_loader")


def _served(loader: Any) -> Any:
    """None for a loader that is none of Stoker's."""
    mark = vars(loader).get("_stoker")
    if mark is None:
        return None
    if not isinstance(mark, _Mark) or mark.loader_id != id(loader):
        # It is a copy.
        installation = mark.installation if isinstance(mark, _Mark) else _current
        if installation is None:
            return None
        mark = vars(loader)["_stoker"] = _Mark(loader, installation)
    if mark.served is None:
        defaults = mark.installation.defaults
        mark.served = _serving().serve({k: v for k, v in defaults.items() if k in _STOKERS})
    return mark.served


class _ServedAttribute:
    """One of stoker.DataLoader's attributes, which only loaders that Stoker serves have.

    state_dict() and set_epoch() are not among them, since frameworks act on finding those.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, loader: Any, kind: type) -> Any:
        if loader is None or (served := _served(loader)) is None:
            raise AttributeError(f"{kind.__name__!r} object has no attribute {self._name!r}")
        bound = functools.partial(getattr(served, self._name), loader)
        return bound() if self._name == "native" else bound


def _with_defaults(initialize: Any, defaults: dict[str, Any], args: Any, kwargs: Any) -> Any:
    if not defaults.keys() & _TORCHS:
        return kwargs
    given = (
        dict(zip(list(inspect.signature(initialize).parameters)[1:], args, strict=False)) | kwargs
    )
    has_workers = given.get("num_workers", defaults.get("num_workers"))
    names = [name for name in _TORCHS if has_workers or name not in _OF_WORKERS]
    return {name: defaults[name] for name in names if name in defaults.keys() - given} | kwargs


def _hook_torch() -> None:
    """The hooks stay, for the loaders that outlive uninstall(). For others they do nothing."""
    if (version := sys.modules["torch"].__version__) < "2.4.dev0":
        print(
            f"stoker: loaders are left to torch {version}, since Stoker needs 2.4", file=sys.stderr
        )
        return
    module = sys.modules["torch.utils.data.dataloader"]
    kind = next(each for each in module.DataLoader.__mro__ if each.__module__ == module.__name__)
    initialize, get_iterator = kind.__init__, kind._get_iterator
    begin_iterator = module._BaseDataLoaderIter.__init__

    @functools.wraps(initialize)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        if _current is None or any(
            each.__module__.startswith("stoker.") for each in type(self).__mro__
        ):
            return initialize(self, *args, **kwargs)  # type: ignore[no-any-return]
        initialize(self, *args, **_with_defaults(initialize, _current.defaults, args, kwargs))
        vars(self)["_stoker"] = _Mark(self, _current)

    @functools.wraps(get_iterator)
    def _get_iterator(self: Any) -> Any:
        served = _served(self)
        iterator = served.iterator(self) if served else None
        return get_iterator(self) if iterator is None else iterator

    @functools.wraps(begin_iterator)
    def note_iterator(self: Any, loader: Any) -> None:
        begin_iterator(self, loader)
        homes = type(self).__module__, type(loader).__module__
        is_foreign = homes[0] != module.__name__ and not any(h.startswith("stoker.") for h in homes)
        if _current is not None and is_foreign:
            vars(loader).setdefault("_stoker", True)
            _served(loader).note_own_iterator(loader)

    kind.__init__, kind._get_iterator = __init__, _get_iterator
    module._BaseDataLoaderIter.__init__ = note_iterator
    for name in ("explain", "native", "stats"):
        setattr(kind, name, _ServedAttribute(name))


def _begin(installation: _Installation) -> None:
    global _current, _is_watching
    _current = installation
    if not _is_watching:
        _is_watching = True
        when_imported("torch", _hook_torch)


def _other_folders() -> list[str]:
    folders = os.environ.get("PYTHONPATH")
    return [each for each in folders.split(os.pathsep) if each != FOLDER] if folders else []


def pass_on(defaults: dict[str, Any]) -> None:
    """Has every Python that this process starts install Stoker."""
    try:
        value = base64.b64encode(pickle.dumps(defaults)).decode() if defaults else _PLAIN
    except (pickle.PicklingError, AttributeError, TypeError):
        value = _UNPICKLABLE
    os.environ[VARIABLE] = value
    os.environ["PYTHONPATH"] = os.pathsep.join([FOLDER, *_other_folders()])


def install_as_parent_has() -> None:
    if _current is None:
        _begin(_Installation(os.environ[VARIABLE]))


def install(**defaults: Any) -> None:
    """Makes Stoker serve every torch DataLoader that is built from now on.

    Use this when a framework builds the loader for you. It covers subclasses, and the Python
    processes that this one starts. ``python -m stoker train.py`` does the same without a change to
    the script.

    The loaders remain torch's objects, with torch's order and exceptions, and gain ``explain()``,
    ``native`` and ``stats()``. A loader that Stoker cannot speed up is left to torch. Rank 0 prints
    one line for each loader, which says how it runs.

    Args:
        **defaults: Arguments of ``stoker.DataLoader`` for all loaders. ``cache``, ``threads``,
            ``service`` and ``execution`` choose how the batches are made. ``num_workers``,
            ``pin_memory``, ``prefetch_factor``, ``persistent_workers``, ``timeout`` and
            ``multiprocessing_context`` apply to loaders that are built without them. With
            ``device``, ``dtype``, ``channels_last``, ``output``, ``batch_transform``, ``on_error``,
            ``max_errors`` or ``seed``, each loader runs as a ``stoker.DataLoader``, with its
            batches and exceptions, and by default with ``seed="torch"``.

    Raises:
        ConfigError: For any other argument, or an unknown ``cache`` or ``execution``.

    Example:
        >>> stoker.install()
        >>> loader = torch.utils.data.DataLoader(dataset, batch_size=8, num_workers=2)
        >>> loader.native
        True
    """
    for name in sorted(defaults.keys() - {*_STOKERS, *_TORCHS}):
        raise ConfigError(
            f"install() takes no default for {name}; it takes {', '.join(_STOKERS + _TORCHS)}"
        )
    choice("cache", defaults.get("cache", "auto"), CACHE_LEVELS)
    choice("execution", defaults.get("execution", "auto"), EXECUTIONS)
    pass_on(defaults)
    _begin(_Installation(defaults))


def uninstall() -> None:
    """Undoes ``install()`` for loaders that are built from now on. Earlier ones stay served."""
    global _current
    _current = None
    if os.environ.pop(VARIABLE, None) is None:
        return
    if folders := _other_folders():
        os.environ["PYTHONPATH"] = os.pathsep.join(folders)
    else:
        os.environ.pop("PYTHONPATH", None)


def _hook_accelerate() -> None:
    # With too old a torch, no loader of Stoker's can exist.
    with contextlib.suppress(ImportError):
        importlib.import_module("stoker._integrations.accelerate").hook()


def watch_for_accelerate() -> None:
    when_imported("accelerate.data_loader", _hook_accelerate)
