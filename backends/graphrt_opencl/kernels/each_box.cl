// BoxClip and BoxDecode, which change each box on its own. A work item has one box.

#include "common.cl"
#include "boxes.cl"
#include "verdict.cl"

// As in detection/boxes.py.
typedef struct {
    int rows, row_width;
    int has_image_column, to_last_pixel;
    int images, info_width;  // The shape of `im_info`.
    int counted_images;      // The length of `counts`, or -1 if it is not to be read.
} Clipping;

// One work group. It notices what graphrt.backend.checks.check_box_clip would.
kernel void check_box_clip(IN(float, boxes), IN(float, im_info), IN(int, counts), OUT(int, verdict),
                           Clipping clipping) {
    OPEN(boxes); OPEN(im_info); OPEN(counts); OPEN(verdict);
    int item = get_local_id(0);
    int items = get_local_size(0);
    bool is_bad = false;
    for (int at = item; at < clipping.images * clipping.info_width; at += items) {
        is_bad |= !(isfinite(im_info[at]) && im_info[at] > 0.0f);
    }
    if (clipping.has_image_column && clipping.images > 1) {
        for (int row = item; row < clipping.rows; row += items) {
            is_bad |= !names_an_image(boxes[5 * row], clipping.images);
        }
    }
    if (item == 0 && clipping.counted_images >= 0) {
        long counted_rows = 0;
        for (int image = 0; image < clipping.counted_images; image++) {
            is_bad |= counts[image] < 0;
            counted_rows += counts[image];
        }
        is_bad |= counted_rows != clipping.rows;
    }
    give_verdict(verdict, is_bad);
}

int image_of_row(global const int *counts, int row) {
    int image = 0;
    for (int end = counts[0]; end <= row; end += counts[image]) {
        image++;
    }
    return image;
}

// The data must have passed the check.
kernel void clip_boxes(IN(float, boxes), IN(float, im_info), IN(int, counts), OUT(float, y), Clipping clipping) {
    OPEN(boxes); OPEN(im_info); OPEN(counts); OPEN(y);
    int index = get_global_id(0);
    int row = index / (clipping.row_width / 4);
    if (row >= clipping.rows) {
        return;
    }
    int image = 0;
    if (clipping.images > 1) {
        image = clipping.has_image_column ? (int)boxes[5 * row] : image_of_row(counts, row);
    }
    global const float *info = im_info + image * clipping.info_width;
    float2 limits = (float2)(info[1], info[0]);
    if (clipping.to_last_pixel) {
        limits = round(limits / info[2]) - 1.0f;
    }
    int first = 4 * index;
    if (clipping.has_image_column) {
        y[5 * row] = boxes[5 * row];
        first = 5 * row + 1;
    }
    vstore4(clip_box(vload4(0, boxes + first), limits), 0, y + first);
}

// As `BoxDecodeParams` in graphrt.backend.params.boxes.
typedef struct {
    float scale, weight_x, weight_y, weight_width, weight_height, max_log_scale, offset, inset;
    int clips;
    float max_x, max_y, final_scale;
} Decoding;

// `deltas` has `count` sets of four: for each image, for each of the `rows` of `boxes`, `sets` of them.
kernel void decode_boxes(IN(float, boxes), IN(float, deltas), IN(float, variances), OUT(float, y), Decoding decoding,
                         int rows, int row_width, int sets, int count) {
    OPEN(boxes); OPEN(deltas); OPEN(variances); OPEN(y);
    int index = get_global_id(0);
    if (index >= count) {
        return;
    }
    int row = index / sets % rows;
    float4 box = vload4(0, boxes + (row + 1) * row_width - 4) / decoding.scale;
    float4 change = vload4(index, deltas);
    if (variances) {
        change *= vload4(row, variances);
    } else {
        change /= (float4)(decoding.weight_x, decoding.weight_y, decoding.weight_width, decoding.weight_height);
    }
    box = decode_box(box, change, decoding.offset, decoding.inset, decoding.max_log_scale);
    if (decoding.clips) {
        box = clip_box(box, (float2)(decoding.max_x, decoding.max_y));
    }
    vstore4(box * decoding.final_scale, index, y);
}
