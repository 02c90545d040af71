"""The parts of a picture that `Image(crop=)` can keep."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest.errors import SchemaError


@dataclass(frozen=True)
class RandomCrop:
    """A random box for `Image(crop=)`, drawn as torchvision's `RandomResizedCrop` draws it. It is new in each epoch.

    Args:
        scale: The least and the greatest share of the picture's area that the box covers.
        ratio: The least and the greatest ratio of the box's width to its height.
    """

    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)

    def __post_init__(self) -> None:
        for name, example in ("scale", "(0.08, 1.0)"), ("ratio", "(0.75, 1.33)"):
            given = getattr(self, name)
            bounds = finite_numbers(given)
            if len(bounds) != 2 or not 0 <= bounds[0] <= bounds[1] or not bounds[0 if name == "ratio" else 1]:
                raise SchemaError(f"{name} is a range of positive numbers, such as {example}, not {given!r:.80}")
            object.__setattr__(self, name, bounds)
        if self.scale[0] > 1:
            raise SchemaError(f"scale is a share of the picture's area, such as (0.08, 1.0), not {self.scale}")


@dataclass(frozen=True)
class CenterCrop:
    """The square in the middle of the picture, for `Image(crop=)`.

    Args:
        fraction: The square's side, as a share of the picture's shorter side. The default is ImageNet's 224 / 256.
    """

    fraction: float = 0.875

    def __post_init__(self) -> None:
        values = finite_numbers(self.fraction)
        if len(values) != 1 or not 0 < values[0] <= 1:
            raise SchemaError(f"fraction is above 0 and at most 1, such as 224 / 256, not {self.fraction!r:.80}")
        object.__setattr__(self, "fraction", values[0])


CROP_TYPES: dict[str, type[RandomCrop | CenterCrop]] = {"random": RandomCrop, "center": CenterCrop}
"""The crops by their names in schema files."""


def finite_numbers(given: Any) -> tuple[float, ...]:
    """One number or a list of numbers, as floats. Anything else gives an empty tuple."""
    given = given.tolist() if hasattr(given, "tolist") else given
    values = np.asarray(given, object).ravel().tolist()
    is_valid = all(
        isinstance(each, numbers.Real) and not isinstance(each, bool) and math.isfinite(each) for each in values
    )
    return tuple(map(float, values)) if is_valid else ()
