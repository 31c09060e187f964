"""The fields of Caffe's files that graphrt reads, with Caffe's defaults."""

from graphrt.formats.protobuf_schema import build_messages

_PROTOTXT = {
    "Net": "Layer[] layer, string[] input, Shape[] input_shape, int64[] input_dim",
    "Shape": "int64[] dim",
    "Rule": "Phase phase",
    "Shared": "string name",
    "Layer": """string name, string type, string[] bottom, string[] top, Rule[] include, Rule[] exclude, Shared[] param,
        BatchNorm batch_norm_param, Concat concat_param, Convolution convolution_param,
        DetectionOutput detection_output_param, Dropout dropout_param, Eltwise eltwise_param, Flatten flatten_param,
        Input input_param, Normalize norm_param, Permute permute_param, Pooling pooling_param, PriorBox prior_box_param,
        ReLU relu_param, Reshape reshape_param, Scale scale_param, Softmax softmax_param""",
    "BatchNorm": "bool use_global_stats =true, double eps =1e-5",
    "Concat": "int32 axis =1, uint32 concat_dim",
    "Convolution": """uint32 num_output, bool bias_term =true, uint32[] pad, uint32[] kernel_size, uint32[] stride,
        uint32[] dilation, uint32 pad_h, uint32 pad_w, uint32 kernel_h, uint32 kernel_w, uint32 stride_h,
        uint32 stride_w, uint32 group =1, int32 axis =1""",
    "DetectionOutput": """uint32 num_classes, bool share_location =true, int32 background_label_id, Nms nms_param,
        CodeType code_type =CORNER, bool variance_encoded_in_target, int32 keep_top_k =-1,
        double confidence_threshold =-3.4e38, bool clip, bool normalized_bbox =true""",
    "Dropout": "double dropout_ratio =0.5, bool scale_train =true",
    "Eltwise": "EltwiseOp operation =SUM, double[] coeff",
    "Flatten": "int32 axis =1, int32 end_axis =-1",
    "Input": "Shape[] shape",
    "Nms": "double nms_threshold =0.3, int32 top_k =-1, double eta =1",
    "Normalize": "bool across_spatial =true, bool channel_shared =true, double eps =1e-10",
    "Permute": "uint32[] order",
    "Pooling": """PoolMethod pool =MAX, uint32 pad, uint32 pad_h, uint32 pad_w, uint32 kernel_size, uint32 kernel_h,
        uint32 kernel_w, uint32 stride =1, uint32 stride_h, uint32 stride_w, bool global_pooling,
        RoundMode round_mode =CEIL, bool ceil_mode =true""",
    "PriorBox": """double[] min_size, double[] max_size, double[] aspect_ratio, bool flip =true, bool clip,
        double[] variance, uint32 img_size, uint32 img_h, uint32 img_w, double step, double step_h, double step_w,
        double offset =0.5, double[] width, double[] height""",
    "ReLU": "double negative_slope",
    "Reshape": "Shape shape, int32 axis, int32 num_axes =-1",
    "Scale": "int32 axis =1, int32 num_axes =1, bool bias_term",
    "Softmax": "int32 axis =1",
}
_ENUMS = {
    "CodeType": "CORNER CENTER_SIZE",
    "EltwiseOp": "PROD SUM MAX",
    "Phase": "TRAIN TEST",
    "PoolMethod": "MAX AVE",
    "RoundMode": "CEIL FLOOR",
}

IGNORED_FIELDS = frozenset(
    # For training,
    "force_backward debug_info phase loss_weight propagate_down lr_mult decay_mult share_mode filler weight_filler "
    "bias_filler scale_filler moving_average_fraction stable_prod_grad loss_param blobs_lr weight_decay "
    # for choosing an implementation,
    "engine force_nd_im2col "
    # and for showing or saving results.
    "name transform_param save_output_param visualize visualize_threshold save_file".split()
)
"""Fields that cannot change what a deployed network computes. Any other field outside the schema is an error."""

# Packed floats are length-delimited like bytes, and as bytes NumPy takes them over without a loop.
_CAFFEMODEL = {
    "Net": "OldLayer[] layers @2, Layer[] layer @100",
    "Layer": "string name @1, Blob[] blobs @7",
    "OldLayer": "string name @4, Blob[] blobs @6",
    "Blob": """int32 num @1, int32 channels @2, int32 height @3, int32 width @4, bytes[] data @5, Shape shape @7,
        bytes[] double_data @8""",
    "Shape": "int64[] dim @1",
}

Prototxt = build_messages(_PROTOTXT, _ENUMS)["Net"]
Caffemodel = build_messages(_CAFFEMODEL)["Net"]
