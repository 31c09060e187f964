"""What a reader makes of a file."""

import ast
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphrt import limits
from graphrt.errors import FileError
from graphrt.graph import Graph


@dataclass(frozen=True)
class Network:
    graph: Graph
    metadata: Mapping[str, str] = field(default_factory=dict)
    """What the file says of itself, such as the task and the class names that Ultralytics records."""
    path: Path | None = None

    def literal(self, key: str) -> Any:
        """A value of the metadata that is written as in Python, such as `[640, 640]`; None if there is none such."""
        length = len(self.metadata.get(key, ""))
        limits.check("text_bytes", length, f"its metadata {key!r} has {{}} characters", str(self.path), FileError)
        try:
            return ast.literal_eval(self.metadata[key])
        except (KeyError, ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return None

    def darknet_heads(self) -> list[dict[str, Any]]:
        """How each head of a cfg decodes. That is the reader's own note, so in another file the key means nothing."""
        is_cfg = self.path is not None and self.path.suffix.lower() == ".cfg"
        return list(json.loads(self.metadata["darknet_heads"])) if is_cfg else []

    def class_names(self) -> tuple[str, ...]:
        """From `names`, a list or a mapping from each class's number; empty if the file has none."""
        if "names" not in self.metadata:
            # In OpenVINO IR spaces separate the names, and one within a name is written as "_".
            return tuple(self.metadata.get("model_info/labels", "").split())
        names = self.literal("names")
        if isinstance(names, dict) and names.keys() == set(range(len(names))):
            names = [names[index] for index in range(len(names))]
        if not isinstance(names, list | tuple):
            text = self.metadata["names"]
            raise FileError(f"its metadata 'names' is {text!r:.60}, not class names; give labels", str(self.path))
        return tuple(map(str, names))
