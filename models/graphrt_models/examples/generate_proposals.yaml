# Detectron's region proposals. Unlike Proposal, GenerateProposals is given its anchors.
version: 1
about: {job: GenerateProposals on tensors}
inputs:
  # One score and four deltas for each of three anchors a cell.
  scores: {shape: [N, 3, H, W], default: [1, 3, 38, 50]}
  deltas: {shape: [N, 12, H, W]}
  # (height, width, scale) of each image as the network saw it.
  im_info: {shape: [N, 3]}
constants:
  # The first cell's anchors: about 128 pixels, wide, square and tall. They are shifted over the map.
  anchors: [[-84, -40, 99, 55], [-56, -56, 71, 71], [-36, -80, 51, 95]]
nodes:
  - op: GenerateProposals
    name: rpn
    inputs: [scores, deltas, anchors, im_info]
    outputs: [rois, roi_scores, counts]
    # Cells are 16 pixels apart.
    attrs: {dialect: caffe2, spatial_scale: 0.0625, pre_nms_topn: 2000, post_nms_topn: 100}
  - op: BoxClip
    name: clip
    inputs: [rois, im_info]
    outputs: [boxes]
    attrs: {dialect: torchvision}
outputs: [boxes, roi_scores, counts]
