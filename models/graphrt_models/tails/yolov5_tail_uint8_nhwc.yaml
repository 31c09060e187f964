# After a YOLOv5 that ends in a sigmoid at each stride, as Hailo's do. For YOLOv7, change the anchors.
# Set `scales` and `zero_points` to the chip's, one for each input. Sizes and the number of classes are free.
version: 1
about:
  job: YOLOv5 and 7 heads, as on Hailo
  licence: that of your network
inputs:
  head8: {shape: [1, H8, W8, C], dtype: uint8}
  head16: {shape: [1, H16, W16, C], dtype: uint8}
  head32: {shape: [1, H32, W32, C], dtype: uint8}
picture:
  size: [640, 640]
  resize: letterbox
  pad_value: 114
  layout: NHWC
  dtype: uint8
parameters:
  conf: {default: 0.25, sets: [decode.score_threshold]}
  iou: {default: 0.45, sets: [nms.iou_threshold]}
  max_det: {default: 300, sets: [nms.keep_top_k]}
  scales: {required: true, sets: [decode.scales]}
  zero_points: {required: true, sets: [decode.zero_points]}
nodes:
  - op: YoloDecode
    name: decode
    inputs: [head8, head16, head32]
    outputs: [boxes, scores, counts]
    attrs:
      anchors: [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326]
      scores: probabilities
      best_class_only: true
      layout: NHWC
      scales: [1, 1, 1]  # Stand-ins for the two parameters.
      zero_points: [0, 0, 0]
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
