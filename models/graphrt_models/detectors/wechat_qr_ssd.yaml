# The SSD in front of WeChat's QR reader. It finds 1-D barcodes too.
version: 1
about:
  job: QR codes
  licence: Apache-2.0
  source: https://github.com/WeChatCV/opencv_3rdparty/tree/4f9044621eb268543421d967cf9a497315540682
network: {file: detect.prototxt, weights: detect.caffemodel}
parameters:
  conf: {default: 0.2, sets: [detection_output.score_threshold]}
  iou: {default: 0.45, sets: [detection_output.iou_threshold]}
picture:
  size: [384, 384]
  channels: grey
  interpolation: cubic
  scale: [0.00392156862745098]  # 1 / 255
detections:  # A row is (image, class, score, x1, y1, x2, y2).
  boxes: {tensor: detection_output, column: 3, units: fractions}
  scores: {tensor: detection_output, column: 2}
  classes: {tensor: detection_output, column: 1}
labels: [background, qr_code]
