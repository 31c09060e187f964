version: 1
inputs:
  picture: {shape: [1, 32, 64, 3]}
constants:
  t1:
  - - - [0.0]
    - - [0.0]
    - - [0.0]
  t2: [0.0]
  constant: {value: [0, 1, 2, 3], dtype: int64}
  t7:
  - - [0.0, 0.0, 0.0, 0.0]
    - [0.0, 0.0, 0.0, 0.0]
    - [0.0, 0.0, 0.0, 0.0]
    - [0.0, 0.0, 0.0, 0.0]
  t9:
  - - [0.0, 0.875, 0.0]
    - [0.0, 0.75, 0.0]
    - [0.0, 0.0, 0.625]
    - [0.0, 0.25, 0.125]
  t10:
  - [0.25, 0.25, 0.25, 0.25]
  - [0.25, 0.3125, 0.25, 0.25]
  - [0.75, 0.5, 0.25, 0.5]
  - [0.5, 0.875, 0.5, 0.125]
nodes:
- op: Transpose
  name: t3
  inputs: [picture]
  outputs: [t3_2]
  attrs: {perm: [0, 3, 1, 2]}
- op: Conv
  name: t3_2
  inputs: [t3_2, t1, t2]
  outputs: [t3_3]
  attrs: {strides: [1, 1], dilations: [1, 1], auto_pad: SAME_UPPER}
- op: Transpose
  name: t3_3
  inputs: [t3_3]
  outputs: [t3]
  attrs: {perm: [0, 2, 3, 1]}
- op: ReduceMean
  inputs: [t3, constant]
  outputs: [t5]
  attrs: {keepdims: false}
- op: Add
  inputs: [t5, t7]
  outputs: [t6]
- op: Add
  inputs: [t5, t9]
  outputs: [t8]
- op: DetectionPostProcess
  inputs: [t6, t8, t10]
  outputs: ['StatefulPartitionedCall:3', 'StatefulPartitionedCall:2', 'StatefulPartitionedCall:1', 'StatefulPartitionedCall:0']
  attrs: {num_classes: 2, score_threshold: 1.0e-08, max_detections: 3}
outputs: ['StatefulPartitionedCall:3', 'StatefulPartitionedCall:2', 'StatefulPartitionedCall:1', 'StatefulPartitionedCall:0']
metadata: {names: '[''nut'', ''bolt'']', input_mean: '[10.0]', input_std: '[2.0]', score_threshold: '0.699999988079071', detection_post_process: '{''inputs'':
    [''t6'', ''t8'', ''t10''], ''attrs'': {''num_classes'': 2, ''score_threshold'': 1e-08, ''max_detections'': 3}, ''anchors'':
    [[0.25, 0.25, 0.25, 0.25], [0.25, 0.3125, 0.25, 0.25], [0.75, 0.5, 0.25, 0.5], [0.5, 0.875, 0.5, 0.125]]}', converted_from: ssd.tflite}
