# YuNet, by Shiqi Yu and co-authors. `size` may be any multiples of 32; a larger one finds smaller faces.
version: 1
about:
  job: faces, 5 landmarks
  licence: Apache-2.0
  source: https://github.com/ShiqiYu/libfacedetection.train/tree/0047ac24afb1a50a0c6105001c89d1b5b805dbf1
network: {file: yunet_n_dynamic.onnx}
picture:
  size: &size [320, 256]
  resize: letterbox_top_left
  channels: BGR
parameters:
  conf: {default: 0.5, sets: [decode.score_threshold]}
  iou: {default: 0.45, sets: [nms.iou_threshold]}
  max_det: {default: 750, sets: [nms.keep_top_k]}
nodes:
  - op: YoloxDecode
    name: decode
    inputs: [bbox_8, obj_8, cls_8, kps_8, bbox_16, obj_16, cls_16, kps_16, bbox_32, obj_32, cls_32, kps_32]
    outputs: [boxes, scores, counts, landmarks]
    attrs:
      contents: [box, objectness, classes, landmarks]
      landmarks: 5
      scores: probabilities
      layout: NHWC
      image_size: *size
  - op: MulticlassNMS
    name: nms
    inputs: [boxes, scores, counts, landmarks]
    outputs: [found]
outputs: [found]
detections:  # A row is (x1, y1, x2, y2, score, class, landmarks).
  boxes: {tensor: found}
  scores: {tensor: found, column: 4}
  classes: {tensor: found, column: 5}
  landmarks: {tensor: found, column: 6, points: 5}
labels: [face]
downloads:
  yunet_n_dynamic.onnx:
    url: https://github.com/ShiqiYu/libfacedetection.train/raw/0047ac24afb1a50a0c6105001c89d1b5b805dbf1/onnx/yunet_n_dynamic.onnx
    sha256: 104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12
