# A two-stage detector of QR codes and 1-D barcodes, whole in this file. Its model card is docs/codes.md.
version: 1
about:
  job: QR codes and 1-D barcodes
  licence: Apache-2.0
weights: codes.safetensors  # Holds each layer's `.w` and `.b`, with batch norm folded in.

picture:  # How a picture becomes the inputs.
  size: [384, 384]  # Any multiples of 32 will do; larger finds smaller codes.
  resize: letterbox_top_left  # Keeps squares square,
  pad_value: 114  # and fills the rest with grey.
  interpolation: pillow_linear  # Anti-aliased, or fine bars would turn into moire.
  channels: grey
  mean: [128]
  scale: [0.015625]  # 1 / 64
  fill: {im_info: [height, width, 1]}

inputs:
  picture: {shape: [N, 1, H, W], default: [1, 1, 384, 384]}
  im_info: {shape: [N, 3]}  # (height, width, scale): what boxes are clipped to.

constants:
  # Squares of 28, 60, 128 and 272 pixels around the centre of the first cell.
  anchors: [[-10, -10, 18, 18], [-26, -26, 34, 34], [-60, -60, 68, 68], [-132, -132, 140, 140]]
  twice: [1.0, 1.0, 2.0, 2.0]  # Resize's factor for each axis.
  first_code: [1]  # With the next two, the classes that are not background.
  end: [3]
  class_axis: [1]

parameters:  # What --conf, --iou and --max-det set.
  conf: {default: 0.7, sets: [nms.score_threshold]}
  iou: {default: 0.2, sets: [nms.iou_threshold]}
  max_det: {default: 100, sets: [nms.keep_top_k]}

nodes:
  # The backbone: 3 x 3 convolutions, each named after the stride of its output. The sizes are for 384 x 384.
  - {op: Conv, inputs: [picture, down2.w, down2.b], outputs: [down2.sum], attrs: &halve {strides: [2, 2], pads: [1, 1, 1, 1]}}
  - {op: Relu, inputs: [down2.sum], outputs: [down2]}  # 192 x 192
  - {op: Conv, inputs: [down2, down4.w, down4.b], outputs: [down4.sum], attrs: *halve}
  - {op: Relu, inputs: [down4.sum], outputs: [down4]}  # 96 x 96
  - {op: Conv, inputs: [down4, conv4.w, conv4.b], outputs: [conv4.sum], attrs: &keep {pads: [1, 1, 1, 1]}}
  - {op: Relu, inputs: [conv4.sum], outputs: [conv4]}
  - {op: Conv, inputs: [conv4, down8.w, down8.b], outputs: [down8.sum], attrs: *halve}
  - {op: Relu, inputs: [down8.sum], outputs: [down8]}  # 48 x 48: fine enough for small codes.
  - {op: Conv, inputs: [down8, conv8.w, conv8.b], outputs: [conv8.sum], attrs: *keep}
  - {op: Relu, inputs: [conv8.sum], outputs: [conv8]}
  - {op: Conv, inputs: [conv8, down16.w, down16.b], outputs: [down16.sum], attrs: *halve}
  - {op: Relu, inputs: [down16.sum], outputs: [down16]}  # 24 x 24
  - {op: Conv, inputs: [down16, conv16.w, conv16.b], outputs: [conv16.sum], attrs: *keep}
  - {op: Relu, inputs: [conv16.sum], outputs: [conv16]}
  - {op: Conv, inputs: [conv16, down32.w, down32.b], outputs: [down32.sum], attrs: *halve}
  - {op: Relu, inputs: [down32.sum], outputs: [down32]}  # 12 x 12
  - {op: Conv, inputs: [down32, wide32.w, wide32.b], outputs: [wide32.sum], attrs: {dilations: [2, 2], pads: [2, 2, 2, 2]}}
  - {op: Relu, inputs: [wide32.sum], outputs: [wide32]}  # Dilated, to see more than its neighbours,
  - {op: Add, inputs: [down32, wide32], outputs: [context]}
  - {op: Conv, inputs: [context, wider32.w, wider32.b], outputs: [wider32.sum], attrs: {dilations: [3, 3], pads: [3, 3, 3, 3]}}
  - {op: Relu, inputs: [wider32.sum], outputs: [wider32]}  # and again, to see a code that fills the frame.
  - {op: Add, inputs: [context, wider32], outputs: [coarse]}

  # Back up to stride 8, adding what the coarse maps know to the finer ones.
  - {op: Resize, inputs: [coarse, null, twice], outputs: [coarse16]}
  - {op: Add, inputs: [conv16, coarse16], outputs: [merged16]}
  - {op: Conv, inputs: [merged16, up16.w, up16.b], outputs: [up16.sum], attrs: *keep}
  - {op: Relu, inputs: [up16.sum], outputs: [up16]}  # 64 channels to 48.
  - {op: Resize, inputs: [up16, null, twice], outputs: [up8]}
  - {op: Add, inputs: [conv8, up8], outputs: [merged8]}
  - {op: Conv, inputs: [merged8, features.w, features.b], outputs: [features.sum], attrs: *keep}
  - {op: Relu, inputs: [features.sum], outputs: [features]}  # The one map that both stages read.

  # First stage. For each cell and anchor: is a code here, and how must the anchor move to fit it?
  - {op: Conv, inputs: [features, objectness.w, objectness.b], outputs: [objectness]}
  - {op: Conv, inputs: [features, anchor_deltas.w, anchor_deltas.b], outputs: [anchor_deltas]}
  - op: GenerateProposals  # Only the scores' order matters, so they need no sigmoid.
    inputs: [objectness, anchor_deltas, anchors, im_info]
    outputs: [rois, roi_scores, roi_counts]  # A roi is (image, x1, y1, x2, y2).
    attrs:
      dialect: paddle  # Its boxes have no pixel offset, like torchvision's, which this was trained with.
      spatial_scale: 0.125  # The anchors repeat every 8 pixels.
      pre_nms_topn: 1000  # The best 1000 of 9216 are decoded and clipped,
      min_size: 4  # lose their slivers,
      iou_threshold: 0.7  # and their near copies;
      post_nms_topn: 100  # at most 100 go on.

  # Second stage. From here on a tensor has a row for each roi, however many there are.
  - op: RoIAlign  # Samples 6 x 6 cells of the map inside each roi.
    inputs: [features, rois]
    outputs: [pooled]
    attrs: {output_size: [6, 6], spatial_scale: 0.125, sampling_ratio: 2, aligned: true}
  - {op: Flatten, inputs: [pooled], outputs: [vectors]}  # 48 * 36 values.
  - {op: Gemm, inputs: [vectors, hidden.w, hidden.b], outputs: [hidden.sum], attrs: {transB: true}}  # The box head.
  - {op: Relu, inputs: [hidden.sum], outputs: [hidden]}
  - {op: Gemm, inputs: [hidden, logits.w, logits.b], outputs: [logits], attrs: {transB: true}}  # What it is:
  - {op: Softmax, inputs: [logits], outputs: [probabilities]}  # background, QR code or barcode.
  - {op: Slice, inputs: [probabilities, first_code, end, class_axis], outputs: [scores]}
  - {op: Gemm, inputs: [hidden, box_deltas.w, box_deltas.b], outputs: [box_deltas], attrs: {transB: true}}  # Where.
  - op: BoxDecode  # Moves and scales each roi by its deltas,
    inputs: [rois, box_deltas]
    outputs: [decoded]
    attrs: {weights: [10, 10, 5, 5]}  # which were trained at these multiples.
  - op: BoxClip  # `roi_counts` says which rows belong to which image.
    inputs: [decoded, im_info, roi_counts]
    outputs: [boxes]
    attrs: {dialect: torchvision}
  - op: MulticlassNMS  # Keeps the best box of each code.
    name: nms
    inputs: [boxes, scores, roi_counts]
    outputs: [found, found_rois, counts]
    attrs: {class_agnostic: true}  # One code is not of both kinds.
outputs: [found, counts]

detections:  # A row of `found` is (x1, y1, x2, y2, score, class).
  boxes: {tensor: found}
  scores: {tensor: found, column: 4}
  classes: {tensor: found, column: 5}
labels: [qr_code, barcode]
