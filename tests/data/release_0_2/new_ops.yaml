version: 1
inputs:
  maps: {shape: [2, 2, 4]}
  mask_boxes: {shape: [3, 4]}
  coefficients: {shape: [3, 2]}
  rectangles: {shape: [1, 4, 4]}
  rectangle_scores: {shape: [1, 4, 3]}
  angles: {shape: [1, 4, 1]}
  encodings: {shape: [1, 2, 4]}
  anchor_scores: {shape: [1, 2, 3]}
  anchors: {shape: [2, 4]}
  count: {shape: [], dtype: int64}
  cell: {shape: [1, 7, 1, 1]}
  pixels: {shape: [1, 1, 3, 3], dtype: uint8}
constants:
  constant: {value: true, dtype: bool}
  constant_2: {value: 1, dtype: int64}
  constant_3: {value: [1, 7, 1], dtype: int64}
nodes:
- op: AssembleMasks
  inputs: [maps, mask_boxes, coefficients]
  outputs: [masks]
  attrs: {size: [2, 2], window: [0.0, 1.0, 2.0, 3.0], threshold: 0.5}
- op: HasMask
  inputs: [maps, mask_boxes, coefficients]
  outputs: [has_mask]
  attrs: {size: [2, 2], window: [0.0, 1.0, 2.0, 3.0], threshold: 0.5}
- op: GaussianNMS
  inputs: [rectangles, rectangle_scores, null, angles]
  outputs: [rotated, GaussianNMS.indices, GaussianNMS.counts]
  attrs: {score_threshold: 0.125, iou_threshold: 0.375, nms_top_k: 9, keep_top_k: 3, background_label: 0, sort_by: class,
    class_agnostic: true}
- op: DetectionPostProcess
  inputs: [encodings, anchor_scores, anchors]
  outputs: [fast_boxes, fast_classes, fast_scores, fast_count]
  attrs: {num_classes: 2, score_threshold: 0.125, iou_threshold: 0.25, max_detections: 2, max_classes_per_detection: 2, scales: [
      2.0, 4.0, 1.0, 1.0]}
- op: DetectionPostProcess
  inputs: [encodings, anchor_scores, anchors]
  outputs: [regular_boxes, regular_classes, regular_scores, regular_count]
  attrs: {num_classes: 2, score_threshold: 0.125, iou_threshold: 0.25, max_detections: 2, detections_per_class: 1, use_regular_nms: true,
    scales: [2.0, 4.0, 1.0, 1.0]}
- op: Loop
  inputs: [count, constant, constant_2]
  outputs: [factorial, tens]
  attrs:
    body:
      inputs:
        iteration: {shape: [], dtype: int64}
        product: {shape: [], dtype: int64}
      constants:
        constant: {value: 1, dtype: int64}
        constant_2: {value: 20, dtype: int64}
        constant_3: {value: 10, dtype: int64}
      nodes:
      - op: Add
        inputs: [iteration, constant]
        outputs: [Add]
      - op: Mul
        inputs: [product, Add]
        outputs: [next]
      - op: Less
        inputs: [next, constant_2]
        outputs: [goes_on]
      - op: Mul
        inputs: [iteration, constant_3]
        outputs: [each]
      outputs: [goes_on, next, each]
    carried: 1
- op: YoloDecode
  inputs: [cell]
  outputs: [YoloDecode.boxes, YoloDecode.scores, YoloDecode.counts, yolo_extras]
  attrs: {scores: probabilities, contents: [box+classes+extras], extras: 2, strides: [8], anchors: [4.0, 2.0]}
- op: YoloxDecode
  inputs: [cell]
  outputs: [YoloxDecode.boxes, YoloxDecode.scores, YoloxDecode.counts, yolox_extras]
  attrs: {scores: probabilities, contents: [box+classes+extras], extras: 2, strides: [8]}
- op: SsdDecode
  inputs: [cell]
  outputs: [SsdDecode.boxes, SsdDecode.scores, SsdDecode.counts, ssd_extras]
  attrs: {scores: probabilities, contents: [box+classes+extras], extras: 2, strides: [8], anchors: [4.0, 2.0]}
- op: DistanceDecode
  inputs: [cell]
  outputs: [DistanceDecode.boxes, DistanceDecode.scores, DistanceDecode.counts, distance_extras]
  attrs: {scores: probabilities, contents: [box+classes+extras], extras: 2, strides: [8]}
- op: Reshape
  inputs: [cell, constant_3]
  outputs: [Reshape]
- op: PlainDecode
  inputs: [Reshape]
  outputs: [PlainDecode.boxes, PlainDecode.scores, PlainDecode.counts, plain_extras]
  attrs: {scores: probabilities, contents: [box+classes+extras], extras: 2}
- op: PreparePicture
  inputs: [pixels]
  outputs: [prepared]
  attrs: {size: [8, 8], resize: letterbox_top_left, pad_value: 7, channels: grey, multiple: 2, enlarge: false}
outputs: [masks, has_mask, rotated, fast_boxes, fast_classes, fast_scores, fast_count, regular_boxes, regular_classes, regular_scores,
  regular_count, factorial, tens, yolo_extras, yolox_extras, ssd_extras, distance_extras, plain_extras, prepared]
