// `floats` is a vector of WIDTH floats, or a plain float if WIDTH is 1. layers/tuning.py chooses the width.

#include "common.cl"

#define JOINED(a, b) a##b
#define JOIN(a, b) JOINED(a, b)

// A loop that is unrolled, so that the arrays which it indexes can stay in registers.
#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < count; index++)

#if WIDTH == 1
typedef float floats;
#define load_floats(from) (*(from))
#define store_floats(to, value) (*(to) = (value))
#else
typedef JOIN(float, WIDTH) floats;
#define load_floats(from) JOIN(vload, WIDTH)(0, from)
#define store_floats(to, value) JOIN(vstore, WIDTH)(value, 0, to)
#endif

// Touches no more than `count` floats. The other lanes are 0.
floats load_first(global const float *from, int count) {
    if (count >= WIDTH) return load_floats(from);
    float lanes[WIDTH];
    for (int lane = 0; lane < WIDTH; lane++) lanes[lane] = lane < count ? from[lane] : 0.0f;
    return load_floats(lanes);
}

void store_first(global float *to, floats value, int count) {
    if (count >= WIDTH) {
        store_floats(to, value);
        return;
    }
    float lanes[WIDTH];
    store_floats(lanes, value);
    for (int lane = 0; lane < count; lane++) to[lane] = lanes[lane];
}

// Unlike fmax and fmin, these two keep a NaN of either side.
floats larger(floats a, floats b) {
    return b > a || b != b ? b : a;
}

floats smaller(floats a, floats b) {
    return b < a || b != b ? b : a;
}
