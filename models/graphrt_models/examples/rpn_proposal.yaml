# Faster R-CNN's region proposals, from the two maps that its RPN computes.
version: 1
about: {job: Proposal and BoxClip on tensors}
inputs:
  # Nine anchors a cell. Channels 9 to 17 are their object scores.
  scores: {shape: [N, 18, H, W], default: [1, 18, 38, 50]}
  # (dx, dy, dw, dh) for each anchor.
  deltas: {shape: [N, 36, H, W]}
  # (height, width, scale) of each image as the network saw it.
  im_info: {shape: [N, 3]}
parameters:  # Set with --iou, and with --set proposals=20.
  iou: {sets: [rpn.iou_threshold]}
  proposals: {default: 100, sets: [rpn.post_nms_topn]}
nodes:
  - op: Proposal
    name: rpn
    inputs: [scores, deltas, im_info]
    # A roi is (image, x1, y1, x2, y2). There are as many rows as NMS keeps, and `counts` has each image's number.
    outputs: [rois, roi_scores, counts]
    attrs: {dialect: caffe}
  - op: BoxClip  # Reads each roi's image from its first column.
    name: clip
    inputs: [rois, im_info]
    outputs: [boxes]
    attrs: {dialect: torchvision}
outputs: [boxes, roi_scores, counts]
