"""A network that one of the zoo's Python builders makes from a weights file. A graph file can name no other code."""

import pkgutil
from importlib import import_module
from pathlib import Path

from graphrt.errors import GraphError, unknown
from graphrt.formats import zoo
from graphrt.formats.files import read_json_object
from graphrt.formats.network import Network
from graphrt.formats.tensor_files import read_tensors
from graphrt.op import building


def read_built(name: str, weights: Path) -> Network:
    """A `config.json` beside the weights is given to the builder."""
    known = [module.name for module in pkgutil.iter_modules([str(zoo.FOLDER / "builders")])]
    if name not in known:
        raise GraphError(unknown("builder", name, known))
    builder = import_module(f"graphrt_models.builders.{name}")
    path = weights.with_name("config.json")
    config = read_json_object(path) if path.is_file() else {}
    with building(str(weights)):
        graph = builder.build(read_tensors(weights), config)
        return Network(graph, {"names": repr(list(builder.labels(config)))}, weights)
