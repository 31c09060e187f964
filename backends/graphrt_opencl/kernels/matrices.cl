// What goes before and after the product of convolution.cl. A work item writes one float.

#include "activations.cl"

// As in layers/packing.py.
typedef struct {
    int size;
    int stride;
} Axis;

typedef struct {
    Axis group;
    Axis filter;
    Axis tap;
    Axis depth;
} Unpacked;

// For weights that are no constant. `packed` is [group, panel, tap, depth, panel_width], filled up with zeros.
kernel void pack_panels(IN(float, weights), OUT(float, packed), int count, Unpacked from, int panel_width) {
    OPEN(weights); OPEN(packed);
    int at = get_global_id(0);
    if (at >= count) return;
    int panels = (from.filter.size + panel_width - 1) / panel_width;
    int step = at / panel_width;
    int channel = step % from.depth.size;
    int tap = step / from.depth.size % from.tap.size;
    int panel = step / from.depth.size / from.tap.size;
    int filter = panel % panels * panel_width + at % panel_width;
    int start = panel / panels * from.group.stride + tap * from.tap.stride + channel * from.depth.stride;
    packed[at] = filter < from.filter.size ? weights[start + filter * from.filter.stride] : 0.0f;
}

// Turns the product in `y` into activation(alpha * product + beta * c). WIDTH is 1.
kernel void finish_gemm(
    INOUT(float, y), IN(float, c), int count, int columns, int c_row_stride, int c_column_stride,
    float alpha, float beta, Activation activation
) {
    OPEN(y); OPEN(c);
    int at = get_global_id(0);
    if (at >= count) return;
    float sum = alpha * y[at];
    if (c) sum += beta * c[at / columns * c_row_stride + at % columns * c_column_stride];
    y[at] = activate(sum, activation);
}
