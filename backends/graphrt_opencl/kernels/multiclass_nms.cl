// The two ends of MulticlassNMS: making candidates of scores, and rows of those that are kept.
// A candidate's index is its score's in `scores`.

#include "lists.cl"
#include "boxes.cl"

typedef struct {
    int images;
    int rows;  // Of all images.
    int classes;
    int background;
    int lists_per_image;
    int indices_per_box;
    int landmark_values;
    float score_threshold;
    float offset;
    float min_size;
} Settings;

// A work item takes one score. Without `first_rows`, all images have as many rows.
kernel void offer_scores(
    IN(float, boxes), IN(float, scores), IN(int, first_rows), LISTS(candidates), OUT(int, report), Settings settings
) {
    OPEN(boxes); OPEN(scores); OPEN(first_rows); OPEN_LISTS(candidates); OPEN(report);
    int index = get_global_id(0);
    bool has_bad_counts = first_rows && first_rows[settings.images] != settings.rows;
    if (index == 0) {
        report[HAS_BAD_DATA] = has_bad_counts;
    }
    if (has_bad_counts || index >= settings.rows * settings.classes) {
        return;
    }
    if (!is_above(scores[index], settings.score_threshold)) {
        return;
    }
    int label = remainder_of(index, settings.classes);
    float4 box = vload4(index / settings.indices_per_box, boxes);
    float2 sides = box_sides(box, settings.offset);
    if (label == settings.background || !is_finite_box(box) || fmin(sides.x, sides.y) < settings.min_size) {
        return;
    }
    int row = index / settings.classes;
    int image = first_rows ? image_of_row(first_rows, settings.images, row) : row / (settings.rows / settings.images);
    int list = image * settings.lists_per_image;
    if (settings.lists_per_image > 1) {
        list += foreground_number(label, settings.background);
    }
    APPEND(candidates, list, key_of(scores[index], index));
}

kernel void write_class_detections(
    LISTS(chosen), IN(int, first_rows), IN(float, boxes), IN(float, scores), IN(float, landmarks),
    OUT(float, detections), OUT(int, indices), Settings settings
) {
    OPEN_LISTS(chosen); OPEN(first_rows); OPEN(boxes); OPEN(scores); OPEN(landmarks); OPEN(detections); OPEN(indices);
    int image = get_global_id(1);
    FOR_EACH_PLACE(place, first_rows[image + 1] - first_rows[image]) {
        int index = index_of(chosen_keys[chosen_starts[image] + place]);
        int input_row = index / settings.classes;
        size_t output_row = first_rows[image] + place;
        global float *detection = detections + output_row * (6 + settings.landmark_values);
        vstore4(vload4(index / settings.indices_per_box, boxes), 0, detection);
        detection[4] = scores[index];
        detection[5] = remainder_of(index, settings.classes);
        for (int value = 0; value < settings.landmark_values; value++) {
            detection[6 + value] = landmarks[(size_t)input_row * settings.landmark_values + value];
        }
        indices[output_row] = input_row;
    }
}
