// The two ends of Proposal and GenerateProposals: making candidates of anchors, and rois of those that are kept.
// There is a list for each image. A candidate's index counts images, then cells, then a cell's anchors.

#include "lists.cl"
#include "boxes.cl"

// As Extent and SmallBoxes have them.
enum { AS_IS, ROUND, FLOOR };
enum { SCORE_ZERO, DROP_BEFORE_TOP_K, DROP_AFTER_TOP_K, TEST_OVERLAP };

// Most are as ProposalParams has them.
typedef struct {
    int images;
    int height;
    int width;
    int anchors_per_cell;
    int info_rows;
    int info_columns;
    int channels_last;
    int first_score_channel;
    int anchors_per_map;
    int variances_per_map;
    int transposed;
    int clip_before;
    int extent;
    int small;
    int scale_min_size;
    int centre_inside;
    int positive_only;
    int clip_after;
    int normalize;
    float step_x;
    float step_y;
    float cell_offset;
    float shift_divisor;
    float size_divisor;
    float offset;
    float inset;
    float max_log_scale;
    float min_size;
} Settings;

bool is_bad_info(global const float *im_info, Settings settings) {
    bool is_bad = false;
    for (int entry = 0; entry < settings.info_rows * settings.info_columns; entry++) {
        is_bad |= !isfinite(im_info[entry]) || !is_above(im_info[entry], 0.0f);
    }
    return is_bad;
}

// The image's height and width, and then none, one or two scales.
global const float *info_of(global const float *im_info, int image, Settings settings) {
    return im_info + (settings.info_rows == 1 ? 0 : image * settings.info_columns);
}

float2 image_size_of(global const float *info, Settings settings) {
    return settings.transposed ? (float2)(info[0], info[1]) : (float2)(info[1], info[0]);
}

float2 least_sides_of(global const float *info, Settings settings) {
    if (settings.scale_min_size && settings.info_columns > 2) {
        return settings.min_size * (float2)(info[settings.info_columns - 1], info[2]);
    }
    return (float2)(settings.min_size);
}

float2 rounded_size(float2 size, int extent) {
    if (extent == ROUND) {
        return round(size);
    }
    return extent == FLOOR ? floor(size) : size;
}

float read_map(global const float *map, int channels, int image, int channel, int cell, Settings settings) {
    size_t cells = settings.height * settings.width;
    if (settings.channels_last) {
        return map[(image * cells + cell) * channels + channel];
    }
    return map[(image * channels + channel) * cells + cell];
}

float4 read_deltas(global const float *deltas, int image, int cell, int anchor, Settings settings) {
    int channels = 4 * settings.anchors_per_cell;
    return (float4)(
        read_map(deltas, channels, image, 4 * anchor, cell, settings) / settings.shift_divisor,
        read_map(deltas, channels, image, 4 * anchor + 1, cell, settings) / settings.shift_divisor,
        read_map(deltas, channels, image, 4 * anchor + 2, cell, settings) / settings.size_divisor,
        read_map(deltas, channels, image, 4 * anchor + 3, cell, settings) / settings.size_divisor
    );
}

float4 anchor_at(global const float *anchors, int cell, int anchor, Settings settings) {
    if (settings.anchors_per_map) {
        return vload4(cell * settings.anchors_per_cell + anchor, anchors);
    }
    float x = (remainder_of(cell, settings.width) + settings.cell_offset) * settings.step_x;
    float y = (cell / settings.width + settings.cell_offset) * settings.step_y;
    return (settings.transposed ? (float4)(y, x, y, x) : (float4)(x, y, x, y)) + vload4(anchor, anchors);
}

bool is_large_enough(float4 box, float2 least_sides, float2 image_size, Settings settings) {
    float2 sides = box_sides(box, settings.offset);
    float2 centre = box.lo + sides * 0.5f;
    bool is_inside = centre.x < image_size.x && centre.y < image_size.y;
    return sides.x >= least_sides.x && sides.y >= least_sides.y && (is_inside || !settings.centre_inside);
}

// A work item takes one anchor. `variances` is optional, as is `demands`, which is for `suppress_overlaps`.
kernel void offer_anchors(
    IN(float, scores), IN(float, deltas), IN(float, anchors), IN(float, im_info), IN(float, variances),
    OUT(float, boxes), OUT(float, box_scores), OUT(float, demands), LISTS(candidates), OUT(int, report),
    Settings settings
) {
    OPEN(scores); OPEN(deltas); OPEN(anchors); OPEN(im_info); OPEN(variances);
    OPEN(boxes); OPEN(box_scores); OPEN(demands); OPEN_LISTS(candidates); OPEN(report);
    int index = get_global_id(0);
    if (index == 0) {
        report[HAS_BAD_DATA] = is_bad_info(im_info, settings);
    }
    int per_image = settings.height * settings.width * settings.anchors_per_cell;
    if (index >= settings.images * per_image) {
        return;
    }
    int image = index / per_image;
    int number = remainder_of(index, per_image);
    int cell = number / settings.anchors_per_cell;
    int anchor = remainder_of(number, settings.anchors_per_cell);
    global const float *info = info_of(im_info, image, settings);
    float2 image_size = image_size_of(info, settings);
    float2 least_sides = least_sides_of(info, settings);
    if (demands && number == 0) {
        vstore4((float4)(least_sides, image_size), image, demands);
    }

    int score_channels = settings.first_score_channel + settings.anchors_per_cell;
    float score = read_map(scores, score_channels, image, settings.first_score_channel + anchor, cell, settings);
    if (isnan(score)) {
        return;
    }
    float4 box = anchor_at(anchors, cell, anchor, settings);
    if (settings.transposed) {
        box = clip_box(box, image_size);
    }
    float4 own_deltas = read_deltas(deltas, image, cell, anchor, settings);
    if (variances) {
        own_deltas *= vload4(settings.variances_per_map ? number : 0, variances);
    }
    box = decode_box(box, own_deltas, settings.offset, settings.inset, settings.max_log_scale);
    if (settings.clip_before) {
        box = clip_box(box, rounded_size(image_size, settings.extent) - settings.offset);
    }

    if (settings.small != TEST_OVERLAP && !is_large_enough(box, least_sides, image_size, settings)) {
        if (settings.small == SCORE_ZERO) {
            score = 0.0f;
        } else {
            box = (float4)(NAN);
        }
    }
    // A box that is dropped after the top k still takes up a place among them.
    bool competes = settings.small == DROP_AFTER_TOP_K || is_finite_box(box);
    if (competes && (!settings.positive_only || is_above(score, 0.0f))) {
        vstore4(box, index, boxes);
        box_scores[index] = score;
        APPEND(candidates, image, key_of(score, index));
    }
}

kernel void write_rois(
    LISTS(chosen), IN(int, first_rows), IN(float, boxes), IN(float, box_scores), IN(float, im_info),
    OUT(float, rois), OUT(float, roi_scores), Settings settings
) {
    OPEN_LISTS(chosen); OPEN(first_rows); OPEN(boxes); OPEN(box_scores); OPEN(im_info); OPEN(rois); OPEN(roi_scores);
    int image = get_global_id(1);
    float2 image_size = image_size_of(info_of(im_info, image, settings), settings);
    FOR_EACH_PLACE(place, chosen_counts[image]) {
        int index = index_of(chosen_keys[chosen_starts[image] + place]);
        float4 box = vload4(index, boxes);
        if (settings.clip_after) {
            box = clip_box(box, image_size);
        }
        if (settings.normalize) {
            box /= (float4)(image_size, image_size);
        }
        size_t row = first_rows[image] + place;
        rois[5 * row] = image;
        vstore4(box, 0, rois + 5 * row + 1);
        roi_scores[row] = box_scores[index];
    }
}
