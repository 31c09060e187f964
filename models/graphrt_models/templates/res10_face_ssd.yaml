# OpenCV's Caffe face detector:  graphrt run res10_face_ssd photo.jpg --weights folder/
version: 1
about:
  job: your copy of OpenCV's res10 SSD; faces
  licence: that of your weights
  source: OpenCV's samples/dnn/face_detector
network: {file: deploy.prototxt, weights: res10_300x300_ssd_iter_140000.caffemodel}
picture:
  channels: BGR
  mean: [104, 177, 123]  # As in OpenCV's samples.
parameters:
  conf: {default: 0.5, sets: [detection_out.score_threshold]}
  iou: {default: 0.45, sets: [detection_out.iou_threshold]}
  max_det: {default: 200, sets: [detection_out.keep_top_k]}
detections:  # A row is (image, class, score, x1, y1, x2, y2).
  boxes: {tensor: detection_out, column: 3, units: fractions}
  scores: {tensor: detection_out, column: 2}
  classes: {tensor: detection_out, column: 1}
labels: [background, face]
