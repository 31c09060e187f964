// The two ends of DetectionOutput: making candidates of priors, and rows of those that are kept.
// A candidate's index is its score's in `conf`. Only a box that has a candidate is decoded.

#include "lists.cl"
#include "boxes.cl"

typedef struct {
    int images;
    int priors;
    int classes;
    int background;
    int lists_per_image;
    int boxes_per_prior;
    int prior_planes;
    int has_priors_per_image;
    int has_variances;
    int corner_coded;
    int best_class_only;
    int clip_before;
    int clip_after;
    float score_threshold;
    float offset;
    float prior_width;
    float prior_height;
    float max_x;
    float max_y;
} Settings;

// `row` counts the priors through the batch.
float4 decode_prior(global const float *priors, int row, float4 deltas, Settings settings) {
    int image = settings.has_priors_per_image ? row / settings.priors : 0;
    int place = image * settings.prior_planes * settings.priors + remainder_of(row, settings.priors);
    if (settings.has_variances) {
        deltas *= vload4(place + settings.priors, priors);
    }
    float2 extent = (float2)(settings.prior_width, settings.prior_height);
    float4 prior = vload4(place, priors) / (float4)(extent, extent);
    return settings.corner_coded ? prior + deltas : decode_box(prior, deltas, settings.offset, 0.0f, INFINITY);
}

// The first of the best, leaving out class 0, which is the background.
int best_class(global const float *scores, int classes) {
    int best = 1;
    float best_score = -INFINITY;
    for (int label = 1; label < classes; label++) {
        if (is_above(scores[label], best_score)) {
            best = label;
            best_score = scores[label];
        }
    }
    return best;
}

// A work item takes one box, with each class that it serves.
kernel void offer_priors(
    IN(float, loc), IN(float, conf), IN(float, priors), OUT(float, boxes), LISTS(candidates), Settings settings
) {
    OPEN(loc); OPEN(conf); OPEN(priors); OPEN(boxes); OPEN_LISTS(candidates);
    int box_index = get_global_id(0);
    if (box_index >= settings.images * settings.priors * settings.boxes_per_prior) {
        return;
    }
    bool is_shared = settings.boxes_per_prior == 1;
    int row = is_shared ? box_index : box_index / settings.classes;
    int first_label = is_shared ? 0 : remainder_of(box_index, settings.classes);
    int end_label = is_shared ? settings.classes : first_label + 1;
    global const float *scores = conf + row * settings.classes;
    if (settings.best_class_only) {
        int best = best_class(scores, settings.classes);
        first_label = max(first_label, best);
        end_label = min(end_label, best + 1);
    }

    bool is_decoded = false;
    for (int label = first_label; label < end_label; label++) {
        if (label == settings.background || !is_above(scores[label], settings.score_threshold)) {
            continue;
        }
        if (!is_decoded) {
            float4 box = decode_prior(priors, row, vload4(box_index, loc), settings);
            if (!is_finite_box(box)) {
                return;
            }
            if (settings.clip_before) {
                box = clip_box(box, (float2)(settings.max_x, settings.max_y));
            }
            vstore4(box, box_index, boxes);
            is_decoded = true;
        }
        int list = row / settings.priors * settings.lists_per_image;
        if (settings.lists_per_image > 1) {
            list += foreground_number(label, settings.background);
        }
        APPEND(candidates, list, key_of(scores[label], row * settings.classes + label));
    }
}

kernel void write_prior_detections(
    LISTS(chosen), IN(int, first_rows), IN(float, conf), IN(float, boxes), OUT(float, detections), Settings settings
) {
    OPEN_LISTS(chosen); OPEN(first_rows); OPEN(conf); OPEN(boxes); OPEN(detections);
    int image = get_global_id(1);
    FOR_EACH_PLACE(place, first_rows[image + 1] - first_rows[image]) {
        int index = index_of(chosen_keys[chosen_starts[image] + place]);
        int label = remainder_of(index, settings.classes);
        float4 box = vload4(settings.boxes_per_prior == 1 ? index / settings.classes : index, boxes);
        if (settings.clip_after) {
            box = clip_box(box, (float2)(settings.max_x, settings.max_y));
        }
        global float *detection = detections + (size_t)(first_rows[image] + place) * 7;
        detection[0] = image;
        detection[1] = settings.best_class_only ? label - 1 : label;
        detection[2] = conf[index];
        vstore4(box, 0, detection + 3);
    }
}
