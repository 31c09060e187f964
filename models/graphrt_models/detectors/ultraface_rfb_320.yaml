# Linzaer's Ultra-Light-Fast face detector.
version: 1
about:
  job: faces
  licence: MIT
  source: https://github.com/Linzaer/Ultra-Light-Fast-Generic-Face-Detector-1MB/tree/dffdddda9794a50607cba8f318507a28c1c27cab
network: {file: version-RFB-320.onnx}
picture:
  size: [240, 320]
  mean: [127]
  scale: [0.0078125]  # 1 / 128
parameters:
  conf: {default: 0.7, sets: [decode.score_threshold]}
  iou: {default: 0.3, sets: [nms.iou_threshold]}
  max_det: {default: 750, sets: [nms.keep_top_k]}
nodes:
  - op: PlainDecode
    name: decode
    inputs: [boxes, scores]
    outputs: [boxes_found, scores_found, counts]
    attrs:
      contents: [box, classes]
      scores: probabilities
      background_label: 0
      layout: NHWC
      box_format: xyxy
      units: fractions
      image_size: [240, 320]
  - op: MulticlassNMS
    name: nms
    inputs: [boxes_found, scores_found, counts]
    outputs: [found]
outputs: [found]
detections:  # A row is (x1, y1, x2, y2, score, class).
  boxes: {tensor: found}
  scores: {tensor: found, column: 4}
  classes: {tensor: found, column: 5}
labels: [background, face]
downloads:
  version-RFB-320.onnx:
    url: https://github.com/Linzaer/Ultra-Light-Fast-Generic-Face-Detector-1MB/raw/dffdddda9794a50607cba8f318507a28c1c27cab/models/onnx/version-RFB-320.onnx
    sha256: 34cd7e60aeff28744c657de7a3dc64e872d506741de66987f3426f2b79f88017
