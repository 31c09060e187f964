// PreparePicture. Rows are resized first, into scratch, and then the columns, straight into the network's input.
//
// Along each axis, new pixel i is the sum over the taps t of `weights[t][i] * old[positions[t][i]]`. The tables come
// from the host, so one pair of kernels serves every interpolation. A work item makes one pixel, with its channels in
// a float3. Sums are added up and rounded in the NumPy backend's order, which gives its values.

#include "common.cl"

#pragma OPENCL FP_CONTRACT OFF

// As `Rounding` in graphrt.backend.params.pictures.
enum { ROUND_ONCE, ROUND_EACH_AXIS, ROUND_EACH_PRODUCT };

typedef struct {
    int height, width;  // Of the output.
    int top, left;      // Of the resized picture in it.
    int is_planar;
    int is_bgr;
    int holds_bytes;
    float pad_value;
} Canvas;

float3 to_8_bits(float3 values) {
    return clamp(floor(values + 0.5f), 0.0f, 255.0f);
}

// The weights are OpenCV's. They are whole multiples of 2^-15, so the sum is exact.
float3 to_grey(float3 rgb) {
    float luma = (rgb.x * 9798 + rgb.y * 19235 + rgb.z * 3735) * 0x1p-15f;
    return to_8_bits((float3)(luma));
}

// Only the `needed_rows`, which some tap of the other axis reads, are resized.
// `rows` is [images, needed, channels, new_width]. The ids are (new column, needed row, image).
kernel void resize_picture_rows(IN(uchar, pixels), IN(int, needed_rows), IN(int, positions), IN(float, weights),
                                OUT(float, rows), int height, int width, int needed, int new_width, int channels,
                                int taps, int rounding) {
    OPEN(pixels); OPEN(needed_rows); OPEN(positions); OPEN(weights); OPEN(rows);
    int column = get_global_id(0);
    int row = get_global_id(1);
    size_t image = get_global_id(2);
    if (column >= new_width) {
        return;
    }
    global const uchar *line = pixels + (image * height + needed_rows[row]) * width * 3;
    float3 sum = 0.0f;
    for (int tap = 0; tap < taps; tap++) {
        global const uchar *pixel = line + 3 * positions[tap * new_width + column];
        float3 rgb = (float3)(pixel[0], pixel[1], pixel[2]);
        sum += (channels == 1 ? to_grey(rgb) : rgb) * weights[tap * new_width + column];
    }
    if (rounding == ROUND_EACH_AXIS) {
        sum = to_8_bits(sum);
    } else if (rounding == ROUND_EACH_PRODUCT) {
        sum = floor(sum * 128.0f) * 0x1p-7f;
    }
    global float *target = rows + (image * needed + row) * channels * new_width + column;
    target[0] = sum.x;
    if (channels == 3) {
        target[new_width] = sum.y;
        target[2 * new_width] = sum.z;
    }
}

void store_value(global uchar *y, size_t at, float value, bool holds_bytes) {
    if (holds_bytes) {
        y[at] = (uchar)value;
    } else {
        ((global float *)y)[at] = value;
    }
}

// `positions` count among the needed rows. The ids are the output's (column, row, image).
kernel void resize_picture_columns(IN(float, rows), IN(int, positions), IN(float, weights), OUT(uchar, y),
                                   Canvas canvas, float4 mean, float4 scale, int needed, int new_height, int new_width,
                                   int channels, int taps, int rounding) {
    OPEN(rows); OPEN(positions); OPEN(weights); OPEN(y);
    int x = get_global_id(0);
    int line = get_global_id(1);
    size_t image = get_global_id(2);
    if (x >= canvas.width) {
        return;
    }
    int row = line - canvas.top;
    int column = x - canvas.left;
    float3 pixel = canvas.pad_value;
    if (row >= 0 && row < new_height && column >= 0 && column < new_width) {
        float3 sum = 0.0f;
        for (int tap = 0; tap < taps; tap++) {
            size_t needed_row = image * needed + positions[tap * new_height + row];
            global const float *source = rows + needed_row * channels * new_width + column;
            float3 term = source[0];
            if (channels == 3) {
                term = (float3)(source[0], source[new_width], source[2 * new_width]);
            }
            term *= weights[tap * new_height + row];
            sum += rounding == ROUND_EACH_PRODUCT ? floor(term * 4.0f) * 0.25f : term;
        }
        pixel = to_8_bits(canvas.is_bgr ? sum.zyx : sum);
    }
    float3 values = (pixel - mean.xyz) * scale.xyz;

    size_t area = (size_t)canvas.height * canvas.width;
    size_t place = (size_t)line * canvas.width + x;
    size_t first = image * channels * area + (canvas.is_planar ? place : place * channels);
    size_t channel_step = canvas.is_planar ? area : 1;
    store_value(y, first, values.x, canvas.holds_bytes);
    if (channels == 3) {
        store_value(y, first + channel_step, values.y, canvas.holds_bytes);
        store_value(y, first + 2 * channel_step, values.z, canvas.holds_bytes);
    }
}
