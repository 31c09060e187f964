# One box, turned by the angle of a 3-4-5 triangle. Its mask is a whole map: the picture's red plane.
version: 1
inputs:
  picture: {shape: [1, 3, 16, 16]}
constants:
  table: [[3.0, 5.5, 13, 10.5, 0.5, 0.6435011]]
  red: 0
nodes:
  - {op: ReduceMin, inputs: [picture], outputs: [least], attrs: {keepdims: false}}
  - {op: Add, inputs: [table, least], outputs: [rows]}
  - {op: Gather, inputs: [picture, red], outputs: [maps], attrs: {axis: 1}}
outputs: [rows, maps]
picture: {}
detections:
  boxes: {tensor: rows}
  scores: {tensor: rows, column: 4}
  angles: {tensor: rows, column: 5}
  masks: {tensor: maps}
