"""torchvision's steps that happen by chance, with a cheaper draw.

`torch.rand(1) < self.p` makes two tensors, which costs more than recording the step does. Their own
code runs, but its torch.rand() refills one array, from the same generator.
"""

import functools
import inspect
import re
import threading
import types
from collections.abc import Callable
from typing import Any

from stoker._recording import private
from stoker._recording.session import this_thread
from stoker._torch import torch

# Here an array of one float32 does just what a tensor does, if `p` is one of Python's numbers.
_COMPARED_DRAW = re.compile(r"if (torch\.rand\(1\) (<|>=) self\.p|self\.p < torch\.rand\(1\)):")


class _Draws(threading.local):
    """Stands for torch."""

    def __init__(self) -> None:
        with torch.inference_mode(False):
            number = torch.empty(1, dtype=torch.float32, device="cpu")
        self._refill, self._array = number.uniform_, number.numpy()

    def rand(self, _count: int) -> Any:
        self._refill()
        return self._array


@functools.cache
def _with_cheap_draws(forward: Any) -> Any:
    try:
        source = inspect.getsource(forward)
    except OSError:
        return forward
    if len(re.findall(r"\btorch\b", source)) != len(_COMPARED_DRAW.findall(source)):
        return forward
    names = forward.__globals__ | {"torch": _Draws()}
    return types.FunctionType(forward.__code__, names, argdefs=forward.__defaults__)


def _forward(original: Any, step: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (
        this_thread.session is not None
        and type(step.p) in (float, int)
        and private.has_stock_rand()
    ):
        original = _with_cheap_draws(original)
    return original(step, *args, **kwargs)


_CLASSES = "torchvision.transforms.transforms"
# By module and name. Unlike LIBRARY_CALLS, these run the user's transforms, and never refuse.
CHANCES: dict[tuple[str, str], Callable[..., Any]] = {
    (_CLASSES, "RandomApply.forward"): _forward,
    (_CLASSES, "RandomGrayscale.forward"): _forward,
    (_CLASSES, "RandomHorizontalFlip.forward"): _forward,
    (_CLASSES, "RandomVerticalFlip.forward"): _forward,
    (private.V2_CONTAINER, "RandomApply.forward"): _forward,
    (private.V2_TRANSFORM, "_RandomApplyTransform.forward"): _forward,
}
