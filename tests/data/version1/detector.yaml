# Every section of a graph file.
version: 1
about: {job: a test, licence: none, source: here}
network: {file: network.onnx, outputs: [head]}
weights: weights.npz
inputs:
  info: {shape: [N, 3], dtype: float32, default: [1, 3]}
constants:
  shift: {value: [0, 0, 1, 1], dtype: float32, shape: [1, 4]}
parameters:
  conf: {default: 1e-1, sets: [decode.score_threshold]}
  iou: {sets: [nms.iou_threshold]}
  gain: {required: true, sets: [leak.alpha]}
nodes:
  - {op: MulticlassNMS, name: nms, inputs: [clipped, scores, counts, points], outputs: [found]}
  - {op: BoxClip, inputs: [moved, info], outputs: [clipped], attrs: {dialect: torchvision}}
  - {op: Add, inputs: [boxes, shift], outputs: [moved]}
  - {op: Mul, inputs: [head, factor], outputs: [scaled]}
  - {op: LeakyRelu, name: leak, inputs: [scaled], outputs: [rows]}
  - op: PlainDecode
    name: decode
    inputs: [rows]
    outputs: [boxes, scores, counts, points]
    attrs: {contents: [box+classes+landmarks], landmarks: 1, scores: probabilities, layout: NHWC, box_format: xyxy}
outputs: {detections: found}
picture:
  input: picture
  default_size: [8, 8]
  resize: letterbox
  interpolation: area
  pad_value: 0
  channels: BGR
  layout: NCHW
  mean: [0]
  scale: [0.5]
  fill: {info: [height, width, scale]}
detections:
  boxes: {tensor: found, column: 0, units: pixels, order: xy}
  scores: {tensor: found, column: 4}
  classes: {tensor: found, column: 5}
  landmarks: {tensor: found, column: 6, points: 1, order: yx}
labels: [no, yes]
downloads:
  weights.npz: {url: "http://127.0.0.1:1/weights.npz", sha256: "0000000000000000000000000000000000000000000000000000000000000000"}
