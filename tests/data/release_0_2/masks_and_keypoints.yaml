# Its rows are a table, moved by the parameter `shift` and by the picture's largest value, which is 0 in the test.
version: 1
inputs:
  picture: {shape: [1, 3, H, W]}
constants:
  table:  # cx, cy, w, h, score, class; x, y and confidence of two keypoints; two coefficients
    - - [3.0, 2, 6, 2, 0.875, 1, 2, 1, 0.75, 20, 3, 0.25, 1, 0]
      - [3.0, 2, 6, 2, 0.875, 1, 2, 1, 0.75, 20, 3, 0.25, 1, 0]  # A repeat.
      - [3.0, 2, 6, 2, 0.75, 0, 2, 1, 0.75, 20, 3, 0.25, 0, 1]  # Its mask is empty.
      - [3.0, 2, 6, 2, 0.25, 0, 2, 1, 0.75, 20, 3, 0.25, 1, 0]  # Its score is too low.
  first_column: [1.0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
  amount: 0.0
  maps: [[[[1.0, -1]], [[-1.0, -1]]]]
parameters:
  shift: {default: 1, sets: [amount]}
nodes:
  - {op: ReduceMax, inputs: [picture], outputs: [largest], attrs: {keepdims: false}}
  - {op: Mul, inputs: [first_column, amount], outputs: [offsets]}
  - {op: Add, inputs: [table, offsets], outputs: [moved]}
  - {op: Add, inputs: [moved, largest], outputs: [rows]}
  - {op: Add, inputs: [maps, largest], outputs: [prototypes]}
outputs: [rows, prototypes]
picture: {size: [8, 16], resize: letterbox, multiple: 4, enlarge: false}
detections:
  boxes: {tensor: rows, format: cxcywh}
  scores: {tensor: rows, column: 4}
  classes: {tensor: rows, column: 5}
  landmarks: {tensor: rows, column: 6, points: 2, step: 3, clip: true}
  landmark_confidence: {tensor: rows, column: 8, points: 2, step: 3}
  masks: {tensor: rows, column: 12, prototypes: prototypes, threshold: 0.5, drop_empty: true}
  threshold: 0.5
  drop_repeats: true
labels: [cat, dog]
