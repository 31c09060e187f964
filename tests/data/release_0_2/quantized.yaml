version: 1
weights: quantized.safetensors
about:
  job: a test
  licence: Apache-2.0
picture:
  size: [16, 16]
  mean: [128.0]
  scale: [0.0078125]
parameters:
  conf: {default: 0.5, sets: [decode.score_threshold]}
detections:
  boxes: {tensor: found}
  scores: {tensor: found, column: 4}
  classes: {tensor: found, column: 5}
labels: [a, b, c, d]
inputs:
  picture: {shape: [1, 3, 16, 16]}
constants:
  s9: 0.015625
  z10: {value: 0, dtype: uint8}
  s16: 0.0078125
  s18: [0.012878418, 0.013153076, 0.012687683, 0.019226074, 0.012954712, 0.013404846, 0.0143585205, 0.015197754]
  b19: [0.03680124, 0.035564464, -0.12359712, 0.1262596, 0.0655607, -0.0013142086, 0.036474753, 0.033173442]
nodes:
- {op: DequantizeLinear, inputs: [x1, s2], outputs: [k0], attrs: {axis: 0}}
- {op: Conv, inputs: [picture, k0, b3], outputs: [stem], attrs: {strides: [4, 4], pads: [0, 0, 0, 0]}}
- {op: Relu, inputs: [stem], outputs: [Relu]}
- {op: DequantizeLinear, inputs: [x4, s5], outputs: [k1], attrs: {axis: 0}}
- {op: Conv, inputs: [Relu, k1, b6], outputs: [depthwise], attrs: {strides: [1, 1], pads: [1, 1, 1, 1], group: 24}}
- {op: Relu, inputs: [depthwise], outputs: [Relu_2]}
- {op: QuantizeLinear, inputs: [Relu_2, s7, z8], outputs: [q2]}
- {op: DequantizeLinear, inputs: [q2, s9, z10], outputs: [d2]}
- {op: DequantizeLinear, inputs: [x11, s12], outputs: [k2], attrs: {axis: 0}}
- {op: Conv, inputs: [d2, k2, b13], outputs: [pointwise], attrs: {strides: [1, 1], pads: [0, 0, 0, 0]}}
- {op: Relu, inputs: [pointwise], outputs: [Relu_3]}
- {op: QuantizeLinear, inputs: [Relu_3, s14, z15], outputs: [q3]}
- {op: DequantizeLinear, inputs: [q3, s16, z10], outputs: [d3]}
- {op: DequantizeLinear, inputs: [x17, s18], outputs: [k3], attrs: {axis: 0}}
- {op: Conv, inputs: [d3, k3, b19], outputs: [head], attrs: {strides: [1, 1], pads: [0, 0, 0, 0]}}
- {op: YoloxDecode, name: decode, inputs: [head], outputs: [decode.boxes, decode.scores, decode.counts, decode.landmarks], attrs: {scores: logits, contents: [box+classes], strides: [4]}}
- {op: MulticlassNMS, name: nms, inputs: [decode.boxes, decode.scores, decode.counts], outputs: [found, nms.indices, nms.counts], attrs: {keep_top_k: 4}}
outputs: [found]
