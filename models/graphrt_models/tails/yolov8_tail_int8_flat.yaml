# After a YOLOv8 or YOLO11 that decodes its own boxes as fractions, as exports for Coral's Edge TPU do.
# Set `scales` and `zero_points` to the chip's, one for each input. The number of classes is free.
version: 1
about:
  job: decoded YOLOv8 and 11, as on Coral
  licence: that of your network
inputs:
  output0: {shape: [1, K, M], dtype: int8}
picture:
  size: &size [640, 640]
  resize: letterbox
  pad_value: 114
  layout: NHWC
  dtype: uint8
parameters:
  conf: {default: 0.25, sets: [decode.score_threshold]}
  iou: {default: 0.7, sets: [nms.iou_threshold]}
  max_det: {default: 300, sets: [nms.keep_top_k]}
  scales: {required: true, sets: [decode.scales]}
  zero_points: {required: true, sets: [decode.zero_points]}
nodes:
  - op: PlainDecode
    name: decode
    inputs: [output0]
    outputs: [boxes, scores, counts]
    attrs:
      contents: [box+classes]
      scores: probabilities
      best_class_only: true
      units: fractions
      image_size: *size
      layout: NCHW
      scales: [1]  # Stand-ins for the two parameters.
      zero_points: [0]
  - op: MulticlassNMS
    name: nms
    inputs: [boxes, scores, counts]
    outputs: [found]
outputs: [found]
detections:  # A row is (x1, y1, x2, y2, score, class).
  boxes: {tensor: found}
  scores: {tensor: found, column: 4}
  classes: {tensor: found, column: 5}
labels: coco.txt
