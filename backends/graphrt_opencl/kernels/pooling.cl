// Maximum and average pooling of NHWC maps.
//
// In `pool`, a work item does one vector of channels of one output pixel. That would leave a few work items with all of
// a large map, so in `pool_together` a work group shares those taps, and joins its results in a tree.

#include "windows.cl"

#define LARGEST_GROUP 64

floats joined(floats a, floats b, int takes_max) {
    return takes_max ? larger(a, b) : a + b;
}

floats nothing_yet(int takes_max) {
    return takes_max ? -INFINITY : 0.0f;
}

// How many of an output's taps a mean divides by.
int counted_taps(Axis axis, int output, int padding_counts) {
    int start = input_of(axis, output, 0);
    int low = padding_counts ? -axis.pad_before : 0;
    int high = padding_counts ? axis.size + axis.pad_after : axis.size;
    int first = (max(low - start, 0) + axis.dilation - 1) / axis.dilation;
    int end = (max(high - start, 0) + axis.dilation - 1) / axis.dilation;
    return max(min(end, axis.taps) - first, 0);
}

void store_result(global float *y, floats result, Windows w, Place place, int takes_max, int padding_counts) {
    if (!takes_max) {
        float rows = counted_taps(w.down, place.row, padding_counts);
        result /= rows * counted_taps(w.across, place.column, padding_counts);
    }
    store_floats(y + output_at(w, place), result);
}

kernel void pool(IN(float, x), OUT(float, y), Windows w, int takes_max, int padding_counts) {
    OPEN(x); OPEN(y);
    Place place = place_of(get_global_id(0), 1, w);
    if (place.image >= w.images) return;
    floats result = nothing_yet(takes_max);
    for (int tap_row = 0; tap_row < w.down.taps; tap_row++) {
        int row = input_of(w.down, place.row, tap_row);
        if (!is_inside(w.down, row)) continue;
        global const float *line = x + input_row_at(w, place, row);
        for (int tap_column = 0; tap_column < w.across.taps; tap_column++) {
            int column = input_of(w.across, place.column, tap_column);
            if (!is_inside(w.across, column)) continue;
            result = joined(result, load_floats(line + column * w.channels), takes_max);
        }
    }
    store_result(y, result, w, place, takes_max, padding_counts);
}

// A work group's size is a power of two, up to LARGEST_GROUP.
kernel void pool_together(IN(float, x), OUT(float, y), Windows w, int takes_max, int padding_counts) {
    OPEN(x); OPEN(y);
    local floats results[LARGEST_GROUP];
    int member = get_local_id(0);
    int members = get_local_size(0);
    Place place = place_of(get_group_id(1), 1, w);
    floats result = nothing_yet(takes_max);
    for (int tap = member; tap < w.down.taps * w.across.taps; tap += members) {
        int row = input_of(w.down, place.row, tap / w.across.taps);
        int column = input_of(w.across, place.column, tap % w.across.taps);
        if (is_inside(w.down, row) && is_inside(w.across, column)) {
            result = joined(result, load_floats(x + input_row_at(w, place, row) + column * w.channels), takes_max);
        }
    }
    results[member] = result;
    for (int pairs = members / 2; pairs > 0; pairs /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (member < pairs) results[member] = joined(results[member], results[member + pairs], takes_max);
    }
    if (member == 0) store_result(y, results[0], w, place, takes_max, padding_counts);
}
