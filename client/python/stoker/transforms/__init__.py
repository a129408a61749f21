"""torchvision's transforms, with its names, arguments and defaults, and Views.

They describe work that the daemon does. Where Python has to run one, torchvision's own is called.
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
