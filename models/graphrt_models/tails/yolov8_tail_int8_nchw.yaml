# After a YOLOv8 or YOLO11 that ends in distance logits and class probabilities at each stride, as RKNN's do.
# Set `scales` and `zero_points` to the chip's, one for each input. Sizes and the number of classes are free.
version: 1
about:
  job: YOLOv8 and 11 heads, as on RKNN
  licence: that of your network
inputs:
  box8: {shape: [1, 64, H8, W8], dtype: int8}
  classes8: {shape: [1, C, H8, W8], dtype: int8}
  box16: {shape: [1, 64, H16, W16], dtype: int8}
  classes16: {shape: [1, C, H16, W16], dtype: int8}
  box32: {shape: [1, 64, H32, W32], dtype: int8}
  classes32: {shape: [1, C, H32, W32], dtype: int8}
picture:
  size: [640, 640]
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
  - op: DistanceDecode
    name: decode
    inputs: [box8, classes8, box16, classes16, box32, classes32]
    outputs: [boxes, scores, counts]
    attrs:
      contents: [box, classes]
      bins: 16
      scores: probabilities
      best_class_only: true
      layout: NCHW
      scales: [1, 1, 1, 1, 1, 1]  # Stand-ins for the two parameters.
      zero_points: [0, 0, 0, 0, 0, 0]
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
