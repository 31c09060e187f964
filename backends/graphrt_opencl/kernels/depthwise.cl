// Depthwise convolution: each channel has one filter of its own.
//
// A work item does one vector of channels for PIXELS neighbours in a row, so that each weight is read once for all.

#include "activations.cl"
#include "windows.cl"

// `weights` is [channels / WIDTH, tap, WIDTH]. `y` may overwrite `residual`.
kernel void convolve_depthwise(
    IN(float, x), IN(float, weights), IN(float, bias), IN(float, residual), OUT(float, y),
    Windows w, Activation activation
) {
    OPEN(x); OPEN(weights); OPEN(bias); OPEN(residual); OPEN(y);
    Place place = place_of(get_global_id(0), PIXELS, w);
    if (place.image >= w.images) return;
    weights += place.channel * w.down.taps * w.across.taps;

    floats sums[PIXELS];
    floats start = bias ? load_floats(bias + place.channel) : (floats)0.0f;
    EACH(i, PIXELS) sums[i] = start;

    for (int tap_row = 0; tap_row < w.down.taps; tap_row++) {
        int row = input_of(w.down, place.row, tap_row);
        bool has_row = is_inside(w.down, row);
        global const float *line = x + input_row_at(w, place, has_row ? row : 0);
        for (int tap_column = 0; tap_column < w.across.taps; tap_column++) {
            floats factor = load_floats(weights + (tap_row * w.across.taps + tap_column) * WIDTH);
            EACH(i, PIXELS) {
                int column = input_of(w.across, place.column + i, tap_column);
                floats value = has_row && is_inside(w.across, column) ? load_floats(line + column * w.channels) : 0.0f;
                sums[i] += value * factor;
            }
        }
    }

    int first = output_at(w, place);
    EACH(i, PIXELS) {
        if (place.column + i >= w.across.out) continue;
        int at = first + i * w.channels;
        floats sum = residual ? sums[i] + load_floats(residual + at) : sums[i];
        store_floats(y + at, activate(sum, activation));
    }
}
