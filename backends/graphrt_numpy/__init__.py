"""The NumPy backend: every op, written to be read. It is the reference for the others."""

from functools import partial

from graphrt import ops
from graphrt.backend import Backend, NumpyFunction, from_numpy
from graphrt.backend import function_helpers as helpers
from graphrt_numpy import boxes, convolution, elementwise, normalization, priors, proposals, shapes, suppression

_LAYERS = convolution.FUNCTIONS | elementwise.FUNCTIONS | normalization.FUNCTIONS | shapes.FUNCTIONS

backend = Backend(
    "numpy",
    functions={
        ops.PriorBox: helpers.create_prior_box(partial(NumpyFunction, priors.prior_box)),
        ops.PriorBoxClustered: helpers.create_prior_box(partial(NumpyFunction, priors.prior_box)),
        ops.ComputeAllAnchors: helpers.create_compute_all_anchors(partial(NumpyFunction, priors.spread)),
        ops.Proposal: helpers.create_proposal(partial(NumpyFunction, proposals.proposal)),
        ops.GenerateProposals: helpers.create_generate_proposals(partial(NumpyFunction, proposals.generate_proposals)),
        ops.BoxClip: helpers.create_box_clip(partial(NumpyFunction, boxes.box_clip)),
        ops.DetectionOutput: helpers.create_detection_output(partial(NumpyFunction, suppression.detection_output)),
        **{op: from_numpy(function) for op, function in _LAYERS.items()},
    },
)
