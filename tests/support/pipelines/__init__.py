"""Pipelines in the styles of real training code, for the tests and the benchmark of recording.

Each takes a Corpus, and gives a dataset and the loader's further arguments.
"""

import os

# Before the libraries are imported.
os.environ.update(
    NO_ALBUMENTATIONS_UPDATE="1",
    LIGHTLY_DID_VERSION_CHECK="True",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_DATASETS_OFFLINE="1",
    HF_DATASETS_DISABLE_PROGRESS_BARS="1",
)

from support.pipelines import classification, dense, libraries, pixels, views
from support.pipelines.corpus import PIPELINES, Corpus

__all__ = ["PIPELINES", "Corpus", "classification", "dense", "libraries", "pixels", "views"]
