"""A network that one of the zoo's Python builders makes from a weights file. A graph file can name no other code."""

import json
import pkgutil
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from graphrt.errors import FileError, GraphError, unknown
from graphrt.formats import zoo
from graphrt.formats.files import read_text
from graphrt.formats.tensor_files import read_tensors
from graphrt.graph import Graph
from graphrt.op import building


def read_built(name: str, weights: Path) -> tuple[Graph, Sequence[str]]:
    """The graph and its labels. A `config.json` beside the weights is given to the builder."""
    known = [module.name for module in pkgutil.iter_modules([str(zoo.FOLDER / "builders")])]
    if name not in known:
        raise GraphError(unknown("builder", name, known))
    builder, path = import_module(f"graphrt_models.builders.{name}"), weights.with_name("config.json")
    try:
        config = dict(json.loads(read_text(path))) if path.is_file() else {}
    except (ValueError, TypeError, RecursionError) as error:
        raise FileError(f"not a JSON object: {error}", str(path)) from None
    with building(str(weights)):
        return builder.build(read_tensors(weights), config), builder.labels(config)
