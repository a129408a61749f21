import copy
import inspect
import types
from collections.abc import Callable
from typing import Any


class CodePatch:
    """Puts a hook in the place of a function's code, and so reaches it under all its names.

    The hook gets the original function, and then the call's arguments.
    """

    def __init__(self, function: Any, hook: Callable[..., Any]) -> None:
        self._function, self._code = function, function.__code__
        self._signature = inspect.signature(function)
        original = types.FunctionType(
            self._code, function.__globals__, function.__name__, function.__defaults__
        )
        original.__kwdefaults__ = copy.copy(function.__kwdefaults__)

        def hooked(*args: Any, **kwargs: Any) -> Any:
            hook: Any = "the hook"
            original: Any = "the original"
            return hook(original, *args, **kwargs)

        # It runs among the function's globals, and can have no closure.
        held = {"the hook": hook, "the original": original}
        constants = tuple(held.get(each, each) for each in hooked.__code__.co_consts)
        self._hooked = hooked.__code__.replace(co_consts=constants)

    @staticmethod
    def suits(function: Any, module: str) -> bool:
        """Whether it is a plain function of that module, and not another library's wrapper."""
        return (
            type(function) is types.FunctionType
            and function.__globals__.get("__name__") == module
            and not function.__closure__
        )

    def apply(self) -> None:
        self._function.__code__ = self._hooked
        self._function.__signature__ = self._signature

    def undo(self) -> None:
        self._function.__code__ = self._code
        vars(self._function).pop("__signature__", None)
