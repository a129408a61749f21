"""Lets Gloo's threads finish before Python does.

One that frees a tensor of the last collective while Python finalises aborts the process, with any
loader (PyTorch issue 190489). A barrier does not help, and destroy_process_group() joins the
threads only if no model holds the group.
"""

import atexit
import sys
import time


@atexit.register
def release_the_gil():
    if "torch.distributed" in sys.modules:
        time.sleep(0.5)
