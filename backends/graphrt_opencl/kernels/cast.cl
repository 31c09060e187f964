// Changes of dtype, with a work item for each element. The dtypes are arguments, so one program serves all pairs.

#include "common.cl"

// layers/casts.py has the same list. HALF is a float that is rounded to half precision.
enum Dtype { FLOAT, HALF, BOOL, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64 };

// A uint64 comes as the long with the same bits.
long load_integer(global const uchar *x, int dtype, int at) {
    switch (dtype) {
        case BOOL: return x[at] != 0;
        case INT8: return ((global const char *)x)[at];
        case UINT8: return x[at];
        case INT16: return ((global const short *)x)[at];
        case UINT16: return ((global const ushort *)x)[at];
        case INT32: return ((global const int *)x)[at];
        case UINT32: return ((global const uint *)x)[at];
        default: return ((global const long *)x)[at];
    }
}

// A value that does not fit wraps around.
void store_integer(global uchar *y, int dtype, int at, long value) {
    switch (dtype) {
        case BOOL: y[at] = value != 0; break;
        case INT8: case UINT8: y[at] = value; break;
        case INT16: case UINT16: ((global ushort *)y)[at] = value; break;
        case INT32: case UINT32: ((global uint *)y)[at] = value; break;
        default: ((global long *)y)[at] = value;
    }
}

// Towards zero. OpenCL leaves a NaN or a value out of range to the device, so those get what NumPy gives on x86.
long as_integer(float value, int dtype) {
    if (dtype == BOOL) return value != 0;
    if (dtype == UINT64 && value >= 0x1p63f) return value < 0x1p64f ? as_long((ulong)value) : 0;
    if (dtype == INT64 || dtype == UINT64 || dtype == UINT32) return fabs(value) < 0x1p63f ? (long)value : LONG_MIN;
    return fabs(value) < 0x1p31f ? (int)value : INT_MIN;
}

float rounded_to_half(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return vload_half(0, (half *)&bits);
}

kernel void cast(IN(uchar, x), OUT(uchar, y), int count, int from, int to) {
    OPEN(x); OPEN(y);
    int at = get_global_id(0);
    if (at >= count) return;
    float real;
    long whole;
    if (from == FLOAT) {
        real = ((global const float *)x)[at];
        whole = as_integer(real, to);
    } else {
        whole = load_integer(x, from, at);
        real = from == UINT64 ? (float)as_ulong(whole) : (float)whole;
    }
    if (to == FLOAT || to == HALF) {
        ((global float *)y)[at] = to == HALF ? rounded_to_half(real) : real;
    } else {
        store_integer(y, to, at, whole);
    }
}

// In these two, each run of `inner` elements has the next of the `channels` scales and zero points.

kernel void quantize(
    IN(float, x), IN(float, scale), IN(uchar, zero_point), OUT(uchar, y),
    int count, int channels, int inner, int dtype, float lowest, float highest
) {
    OPEN(x); OPEN(scale); OPEN(zero_point); OPEN(y);
    int at = get_global_id(0);
    if (at >= count) return;
    int channel = channels == 1 ? 0 : at / inner % channels;
    float steps = rint(x[at] / scale[channel]) + (zero_point ? (int)load_integer(zero_point, dtype, channel) : 0);
    store_integer(y, dtype, at, isnan(steps) ? 0 : (int)clamp(steps, lowest, highest));
}

kernel void dequantize(
    IN(uchar, x), IN(float, scale), IN(uchar, zero_point), OUT(float, y), int count, int channels, int inner, int dtype
) {
    OPEN(x); OPEN(scale); OPEN(zero_point); OPEN(y);
    int at = get_global_id(0);
    if (at >= count) return;
    int channel = channels == 1 ? 0 : at / inner % channels;
    long steps = load_integer(x, dtype, at) - (zero_point ? load_integer(zero_point, dtype, channel) : 0);
    y[at] = (float)steps * scale[channel];
}
