import pytest
import torch


def pytest_runtest_call():
    """Skipping so late lets a machine without a GPU check that the tests can be set up."""
    if not torch.cuda.is_available():
        pytest.skip("no GPU is at hand")
