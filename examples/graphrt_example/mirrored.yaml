# MirrorBoxes is an op of this plug-in, so name its backend: graphrt inspect mirrored.yaml --backend fusing,mirror,numba
version: 1
inputs:
  boxes: {shape: [R, 4], default: [3, 4]}
nodes:
  - {op: Add, inputs: [boxes, margin], outputs: [grown]}
  - {op: Relu, inputs: [grown], outputs: [inside]}
  - {op: MirrorBoxes, inputs: [inside], outputs: [mirrored], attrs: {width: 100}}
  - {op: Round, inputs: [mirrored], outputs: [whole]}
constants: {margin: [-2.0, -2.0, 2.0, 2.0]}
outputs: [whole]
