"""torch where it is installed, and otherwise None."""

import importlib
import importlib.util
from typing import Any

# A torch that is installed but broken must raise, not pass for absent.
torch: Any = importlib.import_module("torch") if importlib.util.find_spec("torch") else None

if torch and torch.__version__ < "2.4.dev0":
    raise ImportError(f"Stoker needs PyTorch 2.4 or later, and this is {torch.__version__}")

# A script may assign Stoker's class to torch.utils.data.DataLoader.
TorchLoader: Any = torch.utils.data.dataloader.DataLoader if torch else object
