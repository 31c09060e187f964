# The first face SSD of Shiqi Yu's libfacedetection.
version: 1
about:
  job: faces
  licence: BSD-3-Clause
  source: https://github.com/ShiqiYu/libfacedetection/tree/96a7cc0bbfcf05bac17c2df52bee0e8ba6c72964/models/caffe
network: {file: yufacedetectnet-open-v1.prototxt, weights: yufacedetectnet-open-v1.caffemodel}
parameters:
  conf: {default: 0.5, sets: [detection_out.score_threshold]}  # The library's own; the prototxt has 0.01.
  iou: {default: 0.15, sets: [detection_out.iou_threshold]}
picture:
  size: [240, 320]
  channels: BGR
  mean: [104, 117, 123]
detections:  # A row is (image, class, score, x1, y1, x2, y2).
  boxes: {tensor: detection_out, column: 3, units: fractions}
  scores: {tensor: detection_out, column: 2}
  classes: {tensor: detection_out, column: 1}
labels: [background, face]
