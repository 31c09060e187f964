# SSD's default boxes for the last three feature maps of SSD300, joined as DetectionOutput wants them.
# PriorBox reads only its inputs' sizes, so the scheduler computes all of this once for each set of shapes.
version: 1
about: {job: an SSD's priors}
inputs:  # A name is a size chosen at run time; `default` is what `graphrt inspect` plans for.
  image: {shape: [N, 3, H, W], default: [1, 3, 300, 300]}
  conv7: {shape: [N, 256, H7, W7], default: [1, 256, 5, 5]}
  conv8: {shape: [N, 256, H8, W8], default: [1, 256, 3, 3]}
  conv9: {shape: [N, 256, H9, W9], default: [1, 256, 1, 1]}
nodes:
  - op: PriorBox
    inputs: [conv7, image]
    outputs: [priors7]
    # Six boxes a cell: two squares, and each ratio both ways round.
    attrs:
      <<: &ssd {dialect: caffe, variances: [0.1, 0.1, 0.2, 0.2]}
      min_sizes: [162]
      max_sizes: [213]
      aspect_ratios: [2, 3]
      step_w: 64
      step_h: 64
  - op: PriorBox
    inputs: [conv8, image]
    outputs: [priors8]
    # Without steps, the cells divide the image evenly.
    attrs: {<<: *ssd, min_sizes: [213], max_sizes: [264], aspect_ratios: [2]}
  - op: PriorBox
    inputs: [conv9, image]
    outputs: [priors9]
    attrs: {<<: *ssd, min_sizes: [264], max_sizes: [315], aspect_ratios: [2]}
  - op: Concat  # [1, 2, 4 * boxes]: the boxes, then their variances.
    inputs: [priors7, priors8, priors9]
    outputs: [priors]
    attrs: {axis: 2}
outputs: [priors]
