// The decoders of one-stage heads. graphrt.backend.params.heads turns every family into groups of rows, each an anchor
// of a level. A work item has one row, and a launch one group of all images.
//
//   1. `mark_head_rows` gives each row a mark: 1 if some class passes.
//   2. The kernels of marks.cl count the marks: before each row, of each image, and in all.
//   3. `decode_head_rows` writes each marked row at its place, which is the number of marks before it.
//
// The marks lie in the order of image, group and cell, so the rows come out in that order too.

#include "common.cl"
#include "boxes.cl"
#include "marks.cl"

enum { CODE_EXP, CODE_LINEAR, CODE_SQUARE, CODE_CORNERS, CODE_DISTANCES };
enum { ABSENT, FLOATS, SIGNED_BYTES, UNSIGNED_BYTES };

// This and the next are `HeadRules` and `Geometry` of graphrt.backend.params.heads.
typedef struct {
    int classes, background;
    float threshold;
    int best_class_only, logits, landmarks, code, bins;
    float log_scale;
    int box_logits, extras;
} Rules;

typedef struct {
    int cells, across;
    float stride, offset, unit_x, unit_y, size_x, size_y;
} Geometry;

// As in detection/heads.py.
typedef struct {
    int storage, start, image_step, cell_step, step;
    float scale, zero_point;
} Field;

// One field of one row.
typedef struct {
    global const uchar *tensor;
    int storage, start, step;
    float scale, zero_point;
} Values;

Values values_of(global const uchar *tensor, Field field, int image, int cell) {
    int start = field.start + image * field.image_step + cell * field.cell_step;
    Values values = {tensor, field.storage, start, field.step, field.scale, field.zero_point};
    return values;
}

float read_value(const Values *values, int index) {
    int at = values->start + index * values->step;
    if (values->storage == FLOATS) {
        return ((global const float *)values->tensor)[at];
    }
    uchar byte = values->tensor[at];
    float stored = values->storage == SIGNED_BYTES ? as_char(byte) : byte;
    return (stored - values->zero_point) * values->scale;
}

float2 read_pair(const Values *values, int index) {
    return (float2)(read_value(values, index), read_value(values, index + 1));
}

float sigmoid(float logit) {
    return 1.0f / (1.0f + rounded_exp(-logit));
}

// 0 unless above the threshold. Nothing under `least_value` can be, which spares most logits their `exp`.
float probability(const Rules *rules, float least_value, float value) {
    if (value < least_value) {
        return 0.0f;
    }
    float result = rules->logits ? sigmoid(value) : value;
    return result > rules->threshold ? result : 0.0f;
}

// What multiplies the probabilities of a row's classes.
float row_factor(const Rules *rules, float least_value, const Values *objectness) {
    return objectness->storage == ABSENT ? 1.0f : probability(rules, least_value, read_value(objectness, 0));
}

// 0 unless the class passes.
float class_score(const Rules *rules, float least_value, const Values *classes, float factor, int label) {
    if (label == rules->background) {
        return 0.0f;
    }
    float score = probability(rules, least_value, read_value(classes, label)) * factor;
    return score > rules->threshold ? score : 0.0f;
}

// The ids are (cell, image). An image has `rows` rows, of which this group's start at `first_row`.
kernel void mark_head_rows(IN(uchar, objectness), Field objectness_field, IN(uchar, classes), Field classes_field,
                           OUT(uchar, marks), Rules rules, float least_value, int cells, int first_row, int rows) {
    OPEN(objectness); OPEN(classes); OPEN(marks);
    int cell = get_global_id(0);
    int image = get_global_id(1);
    if (cell >= cells) {
        return;
    }
    Values row_objectness = values_of(objectness, objectness_field, image, cell);
    Values row_classes = values_of(classes, classes_field, image, cell);
    float factor = row_factor(&rules, least_value, &row_objectness);
    bool passes = false;
    for (int label = 0; factor > 0.0f && !passes && label < rules.classes; label++) {
        passes = class_score(&rules, least_value, &row_classes, factor, label) > 0.0f;
    }
    marks[image * rows + first_row + cell] = passes;
}

// The mean of 0, 1, ... under the softmax of `bins` logits. A NaN among them spoils the sums, whatever `fmax` does.
float expected_bin(const Values *logits, int first, int bins) {
    float greatest = -INFINITY;
    for (int bin = 0; bin < bins; bin++) {
        greatest = fmax(greatest, read_value(logits, first + bin));
    }
    float weights = 0.0f;
    float moments = 0.0f;
    for (int bin = 0; bin < bins; bin++) {
        float weight = rounded_exp(read_value(logits, first + bin) - greatest);
        weights += weight;
        moments += weight * bin;
    }
    return moments / weights;
}

float4 head_box(const Rules *rules, const Values *box, float2 point, float2 unit, float2 size) {
    float t[4];
    for (int side = 0; side < 4; side++) {
        float value = rules->bins > 1 ? expected_bin(box, side * rules->bins, rules->bins) : read_value(box, side);
        t[side] = side < rules->box_logits ? sigmoid(value) : value;
    }
    float2 first = (float2)(t[0], t[1]);
    float2 second = (float2)(t[2], t[3]);
    if (rules->code == CODE_CORNERS) {
        return (float4)(point + first * unit, point + second * unit);
    }
    if (rules->code == CODE_DISTANCES) {
        return (float4)(point - first * unit, point + second * unit);
    }
    float2 factor = second;
    if (rules->code == CODE_EXP) {
        factor = (float2)(rounded_exp(second.x * rules->log_scale), rounded_exp(second.y * rules->log_scale));
    } else if (rules->code == CODE_SQUARE) {
        factor = 4.0f * second * second;
    }
    float2 centre = point + first * unit;
    float2 reach = factor * size * 0.5f;
    return (float4)(centre - reach, centre + reach);
}

void write_scores(global float *scores, const Rules *rules, float least_value, const Values *classes, float factor) {
    int best_label = 0;
    float best_score = 0.0f;
    for (int label = 0; label < rules->classes; label++) {
        float score = class_score(rules, least_value, classes, factor, label);
        scores[label] = rules->best_class_only ? 0.0f : score;
        if (score > best_score) {
            best_score = score;
            best_label = label;
        }
    }
    scores[best_label] = best_score;
}

// The ids are (cell, image). A row of `tails` has the landmarks and then the extras.
kernel void decode_head_rows(IN(uchar, box), Field box_field, IN(uchar, objectness), Field objectness_field,
                             IN(uchar, classes), Field classes_field, IN(uchar, landmarks), Field landmarks_field,
                             IN(uchar, extras), Field extras_field, IN(uchar, marks), IN(uint, starts),
                             OUT(float, boxes), OUT(float, scores), OUT(float, tails), Rules rules, float least_value,
                             Geometry geometry, int first_row, int rows) {
    OPEN(box); OPEN(objectness); OPEN(classes); OPEN(landmarks); OPEN(extras); OPEN(marks); OPEN(starts);
    OPEN(boxes); OPEN(scores); OPEN(tails);
    int cell = get_global_id(0);
    int image = get_global_id(1);
    int row = image * rows + first_row + cell;
    if (cell >= geometry.cells || !marks[row]) {
        return;
    }
    int place = marks_before(marks, starts, row);
    float2 point = ((float2)(cell % geometry.across, cell / geometry.across) + geometry.offset) * geometry.stride;
    float2 unit = (float2)(geometry.unit_x, geometry.unit_y);

    Values row_box = values_of(box, box_field, image, cell);
    vstore4(head_box(&rules, &row_box, point, unit, (float2)(geometry.size_x, geometry.size_y)), place, boxes);

    Values row_objectness = values_of(objectness, objectness_field, image, cell);
    Values row_classes = values_of(classes, classes_field, image, cell);
    float factor = row_factor(&rules, least_value, &row_objectness);
    write_scores(scores + place * rules.classes, &rules, least_value, &row_classes, factor);

    global float *tail = tails + place * (2 * rules.landmarks + rules.extras);
    Values row_landmarks = values_of(landmarks, landmarks_field, image, cell);
    for (int landmark = 0; landmark < rules.landmarks; landmark++) {
        vstore2(point + read_pair(&row_landmarks, 2 * landmark) * unit, landmark, tail);
    }
    Values row_extras = values_of(extras, extras_field, image, cell);
    for (int extra = 0; extra < rules.extras; extra++) {
        tail[2 * rules.landmarks + extra] = read_value(&row_extras, extra);
    }
}
