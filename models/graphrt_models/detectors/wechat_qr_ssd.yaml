# The SSD in front of WeChat's QR reader. It finds 1-D barcodes too.
version: 1
about:
  job: QR codes
  licence: Apache-2.0
  source: https://github.com/WeChatCV/opencv_3rdparty/tree/4f9044621eb268543421d967cf9a497315540682
network: {file: detect.prototxt, weights: detect.caffemodel}
picture:
  size: [384, 384]
  channels: grey
  interpolation: cubic
  scale: [0.00392156862745098]  # 1 / 255
parameters:
  conf: {default: 0.2, sets: [detection_output.score_threshold]}
  iou: {default: 0.45, sets: [detection_output.iou_threshold]}
  max_det: {default: 100, sets: [detection_output.keep_top_k]}
detections:  # A row is (image, class, score, x1, y1, x2, y2).
  boxes: {tensor: detection_output, column: 3, units: fractions}
  scores: {tensor: detection_output, column: 2}
  classes: {tensor: detection_output, column: 1}
labels: [background, qr_code]
downloads:
  detect.prototxt:
    url: https://github.com/WeChatCV/opencv_3rdparty/raw/4f9044621eb268543421d967cf9a497315540682/detect.prototxt
    sha256: e8acfc395caf443a47f15686a9b9207b36cb8f7e6ceb8fbaf6466665e68a9466
  detect.caffemodel:
    url: https://github.com/WeChatCV/opencv_3rdparty/raw/4f9044621eb268543421d967cf9a497315540682/detect.caffemodel
    sha256: cc49b8c9babaf45f3037610fe499df38c8819ebda29e90ca9f2e33270f6ef809
