// Arithmetic with broadcasting. The output is seen as rows, and a work item does one vector of a row.
//
// Along a row, an operand's elements are either adjacent or one element repeated. The output may overwrite an operand
// of its own shape, as each work item reads only the elements that it then writes.

#include "vectors.cl"

#define MOST_OUTER_AXES 7

// As graphrt.backend.params.elementwise.Operation.
enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, MINIMUM, POWER, LEAK, REMAINDER, MODULO };

typedef struct {
    int size;
    int a_stride;
    int b_stride;
} Axis;

typedef struct {
    int rows;
    int outer_count;
    Axis column;
    Axis outer[MOST_OUTER_AXES];  // The innermost first.
} Broadcast;

typedef struct {
    int row;
    int column;
    int count;  // Of the elements from here to the row's end.
} Place;

Place own_place(int columns) {
    int vectors = (columns + WIDTH - 1) / WIDTH;
    int item = get_global_id(0);
    Place place;
    place.row = item / vectors;
    place.column = (item - place.row * vectors) * WIDTH;
    place.count = columns - place.column;
    return place;
}

// With the sign of b.
floats modulo(floats a, floats b) {
    floats rest = fmod(a, b);
    floats moved = (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
    return rest == 0.0f ? copysign((floats)0.0f, b) : moved;
}

floats operate(int operation, floats a, floats b) {
    switch (operation) {
        case ADD: return a + b;
        case SUBTRACT: return a - b;
        case MULTIPLY: return a * b;
        case DIVIDE: return a / b;
        case MAXIMUM: return larger(a, b);
        case MINIMUM: return smaller(a, b);
        case POWER: return pow(a, b);
        case LEAK: return a < 0.0f ? a * b : a;
        case REMAINDER: return fmod(a, b);
        case MODULO: return modulo(a, b);
    }
    return NAN;
}

floats read_row(global const float *row, int stride, Place place) {
    return stride ? load_first(row + place.column, place.count) : (floats)*row;
}

kernel void combine(IN(float, a), IN(float, b), OUT(float, y), Broadcast shape, int operation) {
    OPEN(a); OPEN(b); OPEN(y);
    Place place = own_place(shape.column.size);
    if (place.row >= shape.rows) return;
    int rest = place.row;
    for (int index = 0; index < shape.outer_count; index++) {
        Axis axis = shape.outer[index];
        int position = rest % axis.size;
        rest /= axis.size;
        a += position * axis.a_stride;
        b += position * axis.b_stride;
    }
    floats first = read_row(a, shape.column.a_stride, place);
    floats second = read_row(b, shape.column.b_stride, place);
    store_first(y + place.row * shape.column.size + place.column, operate(operation, first, second), place.count);
}

// A row is one channel of one image.
kernel void batch_normalize(
    IN(float, x), IN(float, scale), IN(float, bias), IN(float, mean), IN(float, variance), OUT(float, y),
    int rows, int columns, int channels, float epsilon
) {
    OPEN(x); OPEN(scale); OPEN(bias); OPEN(mean); OPEN(variance); OPEN(y);
    Place place = own_place(columns);
    if (place.row >= rows) return;
    int channel = place.row % channels;
    int at = place.row * columns + place.column;
    floats centred = load_first(x + at, place.count) - mean[channel];
    store_first(y + at, centred / sqrt(variance[channel] + epsilon) * scale[channel] + bias[channel], place.count);
}
