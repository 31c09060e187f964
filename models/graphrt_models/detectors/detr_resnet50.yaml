# Facebook's DETR. The network is written in Python, in graphrt_models/builders/detr.py.
version: 1
about:
  job: COCO, 80 classes
  licence: Apache-2.0
  source: https://huggingface.co/facebook/detr-resnet-50
network: {builder: detr, weights: model.safetensors}
picture:
  size: [800, 1333]
  resize: shorter_side
  interpolation: pillow_linear
  mean: [123.675, 116.28, 103.53]
  scale: [0.017124753831663668, 0.01750700280112045, 0.017429193899782137]  # 1 / (255 * the deviation)
parameters:
  conf: {default: 0.9, sets: [decode.score_threshold]}
  iou: {default: 1, sets: [nms.iou_threshold]}  # DETR needs no NMS, and at 1 nothing is suppressed.
  max_det: {default: 100, sets: [nms.keep_top_k]}
constants: {first: [0], last: [-1], class_axis: [2]}
nodes:
  - {op: Softmax, inputs: [logits], outputs: [probabilities]}
  - {op: Slice, inputs: [probabilities, first, last, class_axis], outputs: [objects]}  # The last class is "nothing".
  - op: PlainDecode
    name: decode
    inputs: [pred_boxes, objects]
    outputs: [boxes, scores, counts]
    attrs: {contents: [box, classes], scores: probabilities, best_class_only: true, layout: NHWC}
  - {op: MulticlassNMS, name: nms, inputs: [boxes, scores, counts], outputs: [found]}
outputs: [logits, pred_boxes, found]
detections:  # A row is (x1, y1, x2, y2, score, class).
  boxes: {tensor: found, units: fractions}
  scores: {tensor: found, column: 4}
  classes: {tensor: found, column: 5}
downloads:
  model.safetensors: {hub: facebook/detr-resnet-50, revision: 1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b}
