// Arithmetic on boxes. A box is a float4 of (x1, y1, x2, y2), so `lo` is its near corner and `hi` its far one.
//
// Each function follows the NumPy backend operation by operation, so that both keep the same boxes. For that reason
// no product is fused with a sum, in this file or in the rest of a file that includes it.

#pragma OPENCL FP_CONTRACT OFF

// NumPy's `minimum` and `maximum` pass a NaN on, where `fmin` and `fmax` drop it.
float2 lesser_or_nan(float2 a, float2 b) {
    return select(b, a, (a < b) | isnan(a));
}

float2 greater_or_nan(float2 a, float2 b) {
    return select(b, a, (a > b) | isnan(a));
}

// `offset` is 1 where corners name pixels.
float2 box_sides(float4 box, float offset) {
    return box.hi - box.lo + offset;
}

bool is_finite_box(float4 box) {
    return all(isfinite(box));
}

// `limits` is the greatest x and y.
float4 clip_box(float4 box, float2 limits) {
    float2 near_corner = greater_or_nan(lesser_or_nan(box.lo, limits), (float2)(0.0f));
    float2 far_corner = greater_or_nan(lesser_or_nan(box.hi, limits), (float2)(0.0f));
    return (float4)(near_corner, far_corner);
}

// A number held as the sum of two floats, of which `y` is what rounding took from `x`. It stands in for a double.
typedef float2 Wide;

Wide exact_sum(float a, float b) {
    float sum = a + b;
    float part_of_b = sum - a;
    return (Wide)(sum, (a - (sum - part_of_b)) + (b - part_of_b));
}

// a * b + c
Wide wide_multiply_add(Wide a, Wide b, Wide c) {
    float product = a.x * b.x;
    float lost = fma(a.x, b.x, -product) + (a.x * b.y + a.y * b.x);
    Wide sum = exact_sum(product, c.x);
    return exact_sum(sum.x, sum.y + (lost + c.y));
}

// The float nearest to e^x, but for about one x in a million. The built-in `exp` may be 3 floats away.
float rounded_exp(float x) {
    // Beyond these the result is not a normal float.
    if (!(x > -87.3f && x < 88.8f)) {
        return exp(x);
    }
    // x = twos * ln 2 + rest. The first two parts of ln 2 are short, so that their products are exact.
    float twos = rint(x * M_LOG2E_F);
    Wide rest = exact_sum(x - twos * 0x1.62e4p-1f, twos * -0x1.7f7ep-20f);
    rest = exact_sum(rest.x, rest.y - twos * -0x1.c610cap-37f);

    // Taylor's series. Its late terms are so small that a float is enough for them.
    float tail = 1.0f / 39916800;
    tail = tail * rest.x + 1.0f / 3628800;
    tail = tail * rest.x + 1.0f / 362880;
    tail = tail * rest.x + 1.0f / 40320;
    tail = tail * rest.x + 1.0f / 5040;
    tail = tail * rest.x + 1.0f / 720;
    Wide sum = wide_multiply_add((Wide)(tail, 0.0f), rest, (Wide)(0x1.111112p-7f, -0x1.dddddep-32f));  // 1 / 120
    sum = wide_multiply_add(sum, rest, (Wide)(0x1.555556p-5f, -0x1.555556p-30f));                      // 1 / 24
    sum = wide_multiply_add(sum, rest, (Wide)(0x1.555556p-3f, -0x1.555556p-28f));                      // 1 / 6
    sum = wide_multiply_add(sum, rest, (Wide)(0.5f, 0.0f));
    sum = wide_multiply_add(sum, rest, (Wide)(1.0f, 0.0f));
    sum = wide_multiply_add(sum, rest, (Wide)(1.0f, 0.0f));
    return ldexp(sum.x, (int)twos);
}

// Moves the box's centre by `deltas.lo` of its size, and scales it by e to the `deltas.hi`.
// `inset` is taken off the far corner.
float4 decode_box(float4 box, float4 deltas, float offset, float inset, float max_log_scale) {
    float2 size = box_sides(box, offset);
    float2 centre = box.lo + size * 0.5f + deltas.lo * size;
    float2 log_scale = lesser_or_nan(deltas.hi, (float2)(max_log_scale));
    float2 reach = size * (float2)(rounded_exp(log_scale.x), rounded_exp(log_scale.y)) * 0.5f;
    return (float4)(centre - reach, centre + reach - inset);
}
