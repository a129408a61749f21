"""What the datasets that may have masks share."""

import operator
from collections.abc import Mapping
from typing import Any

from stoker._checks import whole
from stoker._datasets.base import ImageFiles, as_tensors
from stoker._errors import ConfigError, warn


def mask_value_fields(values: Any) -> dict[str, Any]:
    """The fields of a MaskValues message."""
    if values is None:
        return {}
    if not isinstance(values, Mapping) or not values:
        raise ConfigError(f"mask_values is {values!r}, but must be a dict such as {{0: 0, 255: 1}}")
    are_colors = {isinstance(stored, tuple) for stored in values}
    if len(are_colors) > 1:
        raise ConfigError("mask_values has both levels and colours; give gray as (255, 255, 255)")
    return {
        "mask_values.stored": list(map(_stored_number, values)),
        "mask_values.classes": [whole("a class in mask_values", each) for each in values.values()],
        "mask_values.are_colors": are_colors.pop(),
    }


def _stored_number(stored: Any) -> int:
    if not isinstance(stored, tuple):
        return whole("a key of mask_values", stored)
    try:
        red, green, blue = bytes(map(operator.index, stored))
    except (TypeError, ValueError):
        raise ConfigError(f"mask_values has {stored!r}, which is no (red, green, blue)") from None
    return red << 16 | green << 8 | blue


class MaskedFiles(ImageFiles):
    _has_masks = True
    _mask_values: dict[str, Any] | None = None
    _has_checked_fill = False

    def _transform_in_python(self, entries: list[Any]) -> list[Any]:
        if not self._has_masks:
            return super()._transform_in_python(entries)
        from torchvision.tv_tensors import Mask

        from stoker.transforms._mask_fill import fills_masks, with_mask_fill

        image, *between, mask = entries
        if not self._has_checked_fill and mask.any():
            self._has_checked_fill = True
            is_at_risk = self.mask_fill == 255 and not self._mask_values
            if is_at_risk and fills_masks(self.transform) and not (mask % 255).any():
                warn(
                    "the masks hold only 0 and 255, and padding is filled with 255 too, so it "
                    "becomes foreground; pass mask_values={0: 0, 255: 1}, or mask_fill=0"
                )
        image, mask = with_mask_fill(self.transform, self.mask_fill)(image, Mask(mask))
        return [as_tensors(image), *between, mask]
