# All that follows the backbone in a Faster R-CNN with a two-level feature pyramid.
# The box head's weights are made up to be read: feature channel 0 is evidence for class 1, and channel 1 for class 2.
version: 1
about: {job: a Faster R-CNN's tail on tensors}
inputs:
  # For each level: two feature channels, and the RPN's score and deltas for one anchor a cell.
  features3: {shape: [N, 2, H3, W3], default: [1, 2, 32, 32]}
  scores3: {shape: [N, 1, H3, W3]}
  deltas3: {shape: [N, 4, H3, W3]}
  features4: {shape: [N, 2, H4, W4], default: [1, 2, 16, 16]}
  scores4: {shape: [N, 1, H4, W4]}
  deltas4: {shape: [N, 4, H4, W4]}
  im_info: {shape: [N, 2]}  # (height, width)
constants:
  anchors3: [[-12, -12, 20, 20]]
  anchors4: [[-24, -24, 40, 40]]
  # A row for each of the 2 x 2 x 2 pooled values, and a column for the background and each class.
  class_weights: [[0, 3, 0], [0, 3, 0], [0, 3, 0], [0, 3, 0], [0, 0, 3], [0, 0, 3], [0, 0, 3], [0, 0, 3]]
  class_bias: [8, 0, 0]
  # One set of (dx, dy, dw, dh) for all classes. Evidence on the right moves the box to the right.
  box_weights:
    - [-1, -1, 0, 0]
    - [1, -1, 0, 0]
    - [-1, 1, 0, 0]
    - [1, 1, 0, 0]
    - [-1, -1, 0, 0]
    - [1, -1, 0, 0]
    - [-1, 1, 0, 0]
    - [1, 1, 0, 0]
parameters:
  conf: {default: 0.5, sets: [nms.score_threshold]}
  iou: {default: 0.5, sets: [nms.iou_threshold]}
nodes:
  # First stage: each level proposes boxes, and the best of both go on.
  - op: GenerateProposals
    inputs: [scores3, deltas3, anchors3, im_info]
    outputs: [rois3, roi_scores3, counts3]
    attrs: {dialect: paddle, spatial_scale: 0.125, post_nms_topn: 50}
  - op: GenerateProposals
    inputs: [scores4, deltas4, anchors4, im_info]
    outputs: [rois4, roi_scores4, counts4]
    attrs: {dialect: paddle, spatial_scale: 0.0625, post_nms_topn: 50}
  - op: CollectProposals
    inputs: [rois3, roi_scores3, counts3, rois4, roi_scores4, counts4]
    outputs: [rois, roi_scores, roi_counts]
    attrs: {keep_top_k: 60}

  # Second stage. From here on tensors have a row for each roi, however many there are.
  - op: MultiScaleRoIAlign  # A roi of 64 pixels or more is pooled from level 4.
    inputs: [features3, features4, rois]
    outputs: [pooled]
    attrs: {output_size: [2, 2], scales: [0.125, 0.0625], canonical_scale: 64, aligned: true}
  - {op: Flatten, inputs: [pooled], outputs: [vectors]}
  - {op: Gemm, inputs: [vectors, class_weights, class_bias], outputs: [logits]}
  - {op: Softmax, inputs: [logits], outputs: [probabilities]}
  - {op: Gemm, inputs: [vectors, box_weights], outputs: [box_deltas]}
  - op: BoxDecode
    inputs: [rois, box_deltas]
    outputs: [decoded]
    attrs: {weights: [10, 10, 5, 5]}
  - op: BoxClip  # `roi_counts` says which rows belong to which image.
    inputs: [decoded, im_info, roi_counts]
    outputs: [boxes]
    attrs: {dialect: torchvision}
  - op: MulticlassNMS  # A row is (x1, y1, x2, y2, score, class).
    name: nms
    inputs: [boxes, probabilities, roi_counts]
    outputs: [detections, indices, counts]
    attrs: {background_label: 0, keep_top_k: 20}
outputs: [detections, counts]
