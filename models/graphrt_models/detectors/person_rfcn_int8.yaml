# Intel's person-detection-retail-0002, a quantised R-FCN. The network subtracts the mean itself.
version: 1
about:
  job: pedestrians
  licence: Apache-2.0
  source: https://github.com/kodamap/person_reidentification/tree/e49ab552c6cfe089f3f47db57b63b51473b3d29e
network: {file: person-detection-retail-0002.xml, weights: person-detection-retail-0002.bin}
picture:
  size: [544, 992]
  channels: BGR
  fill: {im_info: [height, width, scale_x, scale_y, scale_x, scale_y]}
parameters:
  conf: {default: 0.5, sets: [detection_out.score_threshold]}
  iou: {default: 0.4, sets: [detection_out.iou_threshold]}
  max_det: {default: 200, sets: [detection_out.keep_top_k]}
detections:  # A row is (image, class, score, x1, y1, x2, y2).
  boxes: {tensor: detection_out, column: 3, units: fractions}
  scores: {tensor: detection_out, column: 2}
  classes: {tensor: detection_out, column: 1}
labels: [background, person]
downloads:
  person-detection-retail-0002.xml:
    url: https://github.com/kodamap/person_reidentification/raw/e49ab552c6cfe089f3f47db57b63b51473b3d29e/model/intel/person-detection-retail-0002/FP16-INT8/person-detection-retail-0002.xml
    sha256: 4167c6958de4dd257da39a6d8ba15e6e40daf8d49cd2aebc86dead85d3bbecae
  person-detection-retail-0002.bin:
    url: https://github.com/kodamap/person_reidentification/raw/e49ab552c6cfe089f3f47db57b63b51473b3d29e/model/intel/person-detection-retail-0002/FP16-INT8/person-detection-retail-0002.bin
    sha256: 9946108061a67e67385a2a9dca6b40af9e5a1b1f21bd0bdeee768000cc398acb
