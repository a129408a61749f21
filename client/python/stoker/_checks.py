"""Checks of what users pass, so that a wrong type is a ConfigError that names the argument."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from stoker._core import DTYPES
from stoker._errors import ConfigError

# In the order of the engine's numbers.
CACHE_LEVELS = ("auto", "encoded", "index", "none", "packed")
EXECUTIONS = ("auto", "native", "recorded", "python")


def _index(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ConfigError(f"{name} is {value!r}, but must be a whole number") from None


def whole(name: str, value: Any) -> int:
    number = _index(name, value)
    if abs(number) >= 2**31:
        raise ConfigError(f"{name} is {number}, which is too large")
    return number


def optional_whole(name: str, value: Any) -> int | None:
    return None if value is None else whole(name, value)


def seed_bits(name: str, value: Any) -> int:
    """Negative seeds wrap around, as in torch."""
    return _index(name, value) % 2**64


def real(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise ConfigError(f"{name} is {value!r}, but must be a number") from None


def one_or_more(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def wholes(name: str, value: Any) -> list[int]:
    return [whole(name, number) for number in one_or_more(value)]


def reals(name: str, value: Any) -> list[float]:
    return [real(name, number) for number in one_or_more(value)]


def sides(name: str, size: Any) -> list[int]:
    numbers = wholes(name, size)
    if len(numbers) not in (1, 2):
        raise ConfigError(f"{name} is {size!r}, but must be one number or (height, width)")
    return numbers


def pair(name: str, value: Any) -> tuple[float, float]:
    numbers = reals(name, value)
    if len(numbers) != 2:
        raise ConfigError(f"{name} is {value!r}, but must be two numbers")
    return numbers[0], numbers[1]


def dtype_name(dtype: Any) -> str:
    """Takes a dtype of torch or NumPy, or a name."""
    return str(np.dtype(dtype) if isinstance(dtype, type) else dtype).removeprefix("torch.")


def dtype_number(dtype: Any) -> int:
    return choice("dtype", dtype_name(dtype), DTYPES)


def image_dtype_number(dtype: Any) -> int:
    choice("dtype", dtype_name(dtype), ("uint8", "float32", "float16", "bfloat16"))
    return dtype_number(dtype)


def choice(name: str, value: Any, choices: Sequence[Any]) -> int:
    """The value's place among the choices, which stand in the order of the C++ enum."""
    if value not in choices:
        raise ConfigError(f"{name} is {value!r}, not one of {', '.join(map(repr, choices))}")
    return choices.index(value)
