"""Image transforms with torchvision's names, arguments and defaults, and ``Views``.

These objects describe work that the daemon does. You can mix them with torchvision's transforms and
your own functions. When a pipeline has to run in Python, they call torchvision.

The daemon works on 8-bit pixels and converts to floats last. So ``ToTensor`` may be followed only
by flips, crops that do not pad, one ``Normalize`` and one ``RandomErasing``. Without ``ToTensor``,
images arrive as uint8, of shape (N, C, H, W). All images in a batch must have the same size.
"""

from stoker.transforms._base import InterpolationMode as InterpolationMode
from stoker.transforms._composing import *
from stoker.transforms._effects import *
from stoker.transforms._finishing import *
from stoker.transforms._framing import *
from stoker.transforms._mixers import *
from stoker.transforms._policies import *

# Each module lists its own. A type checker would take a computed __all__ for an empty one.
globals()["__all__"] = sorted(name for name in dir() if not name.startswith("_"))
