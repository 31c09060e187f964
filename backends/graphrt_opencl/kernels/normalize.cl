// Normalisations. A team first sums up its column (see columns.cl), and then each item rescales the elements that it
// read. As no item touches another's elements, y may be x.

#include "columns.cl"

kernel void softmax(Columns columns, IN(float, x), OUT(float, y)) {
    local float shared[TEAM];
    OPEN(x); OPEN(y);
    if (TEAM == 1 && own_column() >= columns.count) return;
    int start = column_start(columns, own_column());
    x += start;
    y += start;
    // Taking the largest off changes nothing, but keeps exp from overflowing.
    float largest = reduced(LARGEST, VALUE, 0, x, columns, shared);
    for (int at = place_in_team(); at < columns.length; at += TEAM) {
        y[at * columns.inner] = exp(x[at * columns.inner] - largest);
    }
    float sum = reduced(SUM, VALUE, 0, y, columns, shared);
    for (int at = place_in_team(); at < columns.length; at += TEAM) {
        y[at * columns.inner] /= sum;
    }
}

kernel void log_softmax(Columns columns, IN(float, x), OUT(float, y)) {
    local float shared[TEAM];
    OPEN(x); OPEN(y);
    if (TEAM == 1 && own_column() >= columns.count) return;
    int start = column_start(columns, own_column());
    x += start;
    y += start;
    float largest = reduced(LARGEST, VALUE, 0, x, columns, shared);
    float log_sum = log(reduced(SUM, EXPONENTIAL, largest, x, columns, shared));
    for (int at = place_in_team(); at < columns.length; at += TEAM) {
        y[at * columns.inner] = (x[at * columns.inner] - largest) - log_sum;
    }
}

kernel void l2_normalize(Columns columns, IN(float, x), OUT(float, y), float epsilon) {
    local float shared[TEAM];
    OPEN(x); OPEN(y);
    if (TEAM == 1 && own_column() >= columns.count) return;
    int start = column_start(columns, own_column());
    x += start;
    y += start;
    float norm = sqrt(reduced(SUM, SQUARE, 0, x, columns, shared) + epsilon);
    for (int at = place_in_team(); at < columns.length; at += TEAM) {
        y[at * columns.inner] = x[at * columns.inner] / norm;
    }
}

// A column is one channel of one image.
kernel void instance_normalize(
    Columns columns, IN(float, x), IN(float, scale), IN(float, bias), OUT(float, y), float epsilon, int channels
) {
    local float shared[TEAM];
    OPEN(x); OPEN(scale); OPEN(bias); OPEN(y);
    if (TEAM == 1 && own_column() >= columns.count) return;
    int start = column_start(columns, own_column());
    x += start;
    y += start;
    float mean = reduced(SUM, VALUE, 0, x, columns, shared) / columns.length;
    float variance = reduced(SUM, SQUARE, mean, x, columns, shared) / columns.length;
    float deviation = sqrt(variance + epsilon);
    int channel = own_column() % channels;
    for (int at = place_in_team(); at < columns.length; at += TEAM) {
        y[at * columns.inner] = (x[at * columns.inner] - mean) / deviation * scale[channel] + bias[channel];
    }
}

// LRN has a work item for each element, which reads the channels from `below` under its own to `above` over it.
// So here y must not be x.
kernel void local_response(
    IN(float, x), OUT(float, y), int count, int channels, int pixels, int below, int above,
    float factor, float bias, float beta
) {
    OPEN(x); OPEN(y);
    int at = get_global_id(0);
    if (at >= count) return;
    int channel = at / pixels % channels;
    float sum = 0;
    for (int distance = -min(below, channel); distance <= min(above, channels - 1 - channel); distance++) {
        float neighbour = x[at + distance * pixels];
        sum += neighbour * neighbour;
    }
    y[at] = x[at] / pow(bias + factor * sum, beta);
}
