// The two ends of NonMaxSuppression: making candidates of boxes, and rows of those that are kept.
// There is a list for each image and class, and a candidate's index is its box's, counted through the batch.

#include "lists.cl"
#include "boxes.cl"

// A work item takes one box, with all classes. `threshold` is NaN if there is none, but a `given_threshold` of NaN lets
// nothing pass. Both given thresholds are optional.
kernel void offer_boxes(
    IN(float, boxes), IN(float, scores), IN(float, given_iou_threshold), IN(float, given_threshold),
    OUT(float, corners), LISTS(candidates), OUT(int, report),
    int images, int classes, int boxes_per_image, int has_centres, float threshold
) {
    OPEN(boxes); OPEN(scores); OPEN(given_iou_threshold); OPEN(given_threshold);
    OPEN(corners); OPEN_LISTS(candidates); OPEN(report);
    int index = get_global_id(0);
    if (index == 0) {
        report[HAS_BAD_DATA] = given_iou_threshold && !(*given_iou_threshold >= 0 && *given_iou_threshold <= 1);
    }
    if (index >= images * boxes_per_image) {
        return;
    }
    float4 given = vload4(index, boxes);
    float4 box;
    if (has_centres) {
        box = (float4)(given.lo - given.hi * 0.5f, given.lo + given.hi * 0.5f);
    } else {
        box = (float4)(lesser_or_nan(given.lo, given.hi), greater_or_nan(given.lo, given.hi));
    }
    if (!is_finite_box(box)) {
        return;
    }
    vstore4(box, index, corners);

    bool has_threshold = given_threshold || !isnan(threshold);
    float least = given_threshold ? *given_threshold : threshold;
    int image = index / boxes_per_image;
    int number = remainder_of(index, boxes_per_image);
    for (int list = image * classes; list < (image + 1) * classes; list++) {
        float score = scores[list * boxes_per_image + number];
        if (has_threshold ? is_above(score, least) : !isnan(score)) {
            APPEND(candidates, list, key_of(score, index));
        }
    }
}

kernel void write_selected(LISTS(chosen), IN(int, first_rows), OUT(long, selected), int classes, int boxes_per_image) {
    OPEN_LISTS(chosen); OPEN(first_rows); OPEN(selected);
    int list = get_global_id(1);
    FOR_EACH_PLACE(place, chosen_counts[list]) {
        global long *row = selected + (size_t)(first_rows[list] + place) * 3;
        row[0] = list / classes;
        row[1] = remainder_of(list, classes);
        row[2] = index_of(chosen_keys[chosen_starts[list] + place]) % boxes_per_image;
    }
}
