# chuanqi305's Caffe MobileNet-SSD, or one trained like it:  graphrt run mobilenet_ssd photo.jpg --weights folder/
version: 1
about:
  job: your Caffe MobileNet-SSD; VOC, 20 classes
  licence: that of your weights
  source: https://github.com/chuanqi305/MobileNet-SSD
network: {file: MobileNetSSD_deploy.prototxt, weights: MobileNetSSD_deploy.caffemodel}
picture:
  channels: BGR
  mean: [127.5]
  scale: [0.007843]
parameters:
  conf: {default: 0.25, sets: [detection_out.score_threshold]}
  iou: {default: 0.45, sets: [detection_out.iou_threshold]}
  max_det: {default: 100, sets: [detection_out.keep_top_k]}
detections:  # A row is (image, class, score, x1, y1, x2, y2).
  boxes: {tensor: detection_out, column: 3, units: fractions}
  scores: {tensor: detection_out, column: 2}
  classes: {tensor: detection_out, column: 1}
labels: [background, aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse,
         motorbike, person, pottedplant, sheep, sofa, train, tvmonitor]
