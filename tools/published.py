"""Reads a folder with a published model, its `card.yaml` and its `reference.npz`."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml


def read_published(folder: Path) -> tuple[Path, dict[str, Any], dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The graph file, the card, the inputs and the reference tensors."""
    card = yaml.safe_load((folder / "card.yaml").read_text())
    reference = dict(np.load(folder / "reference.npz"))
    spec = card["input"]
    mean, scale = (np.array(spec[key], np.float32)[:, None, None] for key in ("mean", "scale"))
    x = (reference["pixels"].astype(np.float32) - mean) * scale
    inputs = {spec["name"]: np.ascontiguousarray(x.transpose(0, 2, 3, 1) if spec["layout"] == "NHWC" else x)}
    inputs |= {key.removeprefix("input/"): value for key, value in reference.items() if key.startswith("input/")}
    return folder / card["files"][0]["file"], card, inputs, reference
