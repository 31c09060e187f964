# MediaPipe's BlazeFace for the front camera, exported with its NMS.
version: 1
about:
  job: faces, 6 landmarks
  licence: Apache-2.0
  source: https://github.com/ericjaebeom/BlazeFaceONNX/tree/86f4e7f743a3ceb784475da33154fecf0ea23c72
network: {file: blazeface_front_e2e.onnx}
picture:
  size: [128, 128]
  scale: [0.00392156862745098]  # 1 / 255
parameters:
  conf: {default: 0.75, sets: [score_threshold]}
  iou: {default: 0.3, sets: [iou_threshold]}
  max_det: {default: 100, sets: [max_output_boxes]}
detections:  # A row is (y1, x1, y2, x2, six landmarks, score).
  boxes: {tensor: detections, order: yx, units: fractions}
  landmarks: {tensor: detections, column: 4, points: 6, units: fractions}
  scores: {tensor: detections, column: 16}
labels: [face]
downloads:
  blazeface_front_e2e.onnx:
    url: https://github.com/ericjaebeom/BlazeFaceONNX/raw/86f4e7f743a3ceb784475da33154fecf0ea23c72/output/blazeface_front_e2e.onnx
    sha256: 1c1ecf4fc79aaa34d860d287068a3634e20eec069aa912e683f7459f82f89fe1
