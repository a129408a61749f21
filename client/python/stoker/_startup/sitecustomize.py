"""Python imports this as it starts. It has Stoker installed once the process imports torch.

It may run in any interpreter, so it needs nothing but the standard library.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable
from typing import Any

VARIABLE = "STOKER_INSTALL"
FOLDER = os.path.dirname(os.path.abspath(__file__))


class _ImportWatch:
    """A finder that leaves the finding to the others."""

    def __init__(self, name: str, action: Callable[[], object]) -> None:
        self._name, self._action = name, action
        self._is_finding = False

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != self._name or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_act(module: Any) -> None:
            execute(module)
            if module.__name__ == name:
                self._action()

        spec.loader.exec_module = execute_and_act
        return spec


def when_imported(name: str, action: Callable[[], object]) -> None:
    """Runs the action when the module is imported, or at once if it has been."""
    if sys.modules.get(name) is not None:
        action()
    else:
        sys.meta_path.insert(0, _ImportWatch(name, action))


def _install() -> None:
    if VARIABLE not in os.environ or importlib.util.find_spec("stoker") is None:
        return
    try:
        importlib.import_module("stoker._integrations.installation").install_as_parent_has()
    except Exception as error:
        print(f"stoker: loaders are left to torch in this process: {error}", file=sys.stderr)


def _run_the_sites_own() -> None:
    others = [folder for folder in sys.path if os.path.abspath(folder) != FOLDER]
    sys.path[:] = others
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec is not None and spec.loader is not None:
        module = sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    when_imported("torch", _install)
    _run_the_sites_own()
