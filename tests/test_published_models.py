"""Trained detectors against the outputs of an established runtime."""

import numpy as np
import pytest

import graphrt
from support import BACKENDS, needs_shared, published

pytestmark = needs_shared
SSDS = ["wechat_qr_ssd", "yuface_ssd_v1"]


@pytest.mark.parametrize("name", SSDS)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("options", [{}, {"optimize": False}, {"debug_memory": True}], ids=str)
def test_ssd_matches_its_reference(name, backend, options):
    path, card, feeds, reference = published(name)
    (output,) = card["outputs"]
    graph = graphrt.load(path, outputs=[output, *card["inner"]])
    outputs = graphrt.compile(graph, backend, fallback=False, **options).run(feeds)
    padded = reference[f"output/{output}"].reshape(-1, 7)
    np.testing.assert_allclose(outputs[output], padded[padded[:, 2] > 0], atol=1e-3, rtol=0, strict=True)
    for inner in card["inner"]:
        np.testing.assert_allclose(outputs[inner], reference[f"inner/{inner}"], atol=1e-3, rtol=0, strict=True)
