# The first face SSD of Shiqi Yu's libfacedetection. `conf` is that library's; the prototxt has 0.01.
version: 1
about:
  job: faces
  licence: BSD-3-Clause
  source: https://github.com/ShiqiYu/libfacedetection/tree/96a7cc0bbfcf05bac17c2df52bee0e8ba6c72964
network: {file: yufacedetectnet-open-v1.prototxt, weights: yufacedetectnet-open-v1.caffemodel}
picture:
  size: [240, 320]
  channels: BGR
  mean: [104, 117, 123]
parameters:
  conf: {default: 0.5, sets: [detection_out.score_threshold]}
  iou: {default: 0.15, sets: [detection_out.iou_threshold]}
  max_det: {default: 50, sets: [detection_out.keep_top_k]}
detections:  # A row is (image, class, score, x1, y1, x2, y2).
  boxes: {tensor: detection_out, column: 3, units: fractions}
  scores: {tensor: detection_out, column: 2}
  classes: {tensor: detection_out, column: 1}
labels: [background, face]
downloads:
  yufacedetectnet-open-v1.prototxt:
    url: https://github.com/ShiqiYu/libfacedetection/raw/96a7cc0bbfcf05bac17c2df52bee0e8ba6c72964/models/caffe/yufacedetectnet-open-v1.prototxt
    sha256: 100265231c4a02962a4c5c7a58b62bd4e13cac442aa0a2091b0315402e9c6d17
  yufacedetectnet-open-v1.caffemodel:
    url: https://github.com/ShiqiYu/libfacedetection/raw/96a7cc0bbfcf05bac17c2df52bee0e8ba6c72964/models/caffe/yufacedetectnet-open-v1.caffemodel
    sha256: e1e0386a9aebb78b681db6da1222cb152b3262b47446e01f36fd9e117e333107
