// RoIAlign, MultiScaleRoIAlign, RoIPool and PSROIPooling. They differ only in their bins, which bins.cl describes.
//
// A work item pools one bin of one roi for 8 channels, which share the work of finding cells and weights. Neighbouring
// items have neighbouring bins. There is a launch for each level, in which the rois of other levels are passed over.

#include "common.cl"
#include "bins.cl"
#include "verdict.cl"

#define CHANNELS_AT_ONCE 8
#define LARGEST_COORDINATE 0x1p24f

// As in graphrt.backend.params.rois.
typedef struct {
    float scale, smallest, too_large;
} Level;

bool is_on_level(Binning binning, Level level, float4 box) {
    float2 sides = box.hi - box.lo;
    float side = 0.0f;
    if (sides.x >= 0.0f && sides.y >= 0.0f) {
        side = fmax(sqrt((sides.x + binning.offset) * (sides.y + binning.offset)), 0.0f);
    }
    return side >= level.smallest && !(side >= level.too_large);
}

// One work group. Of the rois of one level, it notices what graphrt.backend.checks.check_rois would.
kernel void check_rois(IN(float, rois), OUT(int, verdicts), Binning binning, Level level, int level_index, int count,
                       int images) {
    OPEN(rois); OPEN(verdicts);
    bool is_bad = false;
    for (int roi = get_local_id(0); roi < count; roi += get_local_size(0)) {
        float4 box = vload4(0, rois + 5 * roi + 1);
        is_bad |= !names_an_image(rois[5 * roi], images);
        is_bad |= is_on_level(binning, level, box) && !all(fabs(box * level.scale) <= LARGEST_COORDINATE);
    }
    give_verdict(verdicts + level_index, is_bad);
}

float8 read_channels(global const float *cell, int8 planes) {
    return (float8)(cell[planes.s0], cell[planes.s1], cell[planes.s2], cell[planes.s3],
                    cell[planes.s4], cell[planes.s5], cell[planes.s6], cell[planes.s7]);
}

// A maximum passes a NaN on, as NumPy's does.
float8 combine(Binning binning, float8 a, float8 b) {
    return binning.takes_max ? select(b, a, (a > b) | isnan(a)) : a + b;
}

// `planes` has the start of each channel in `image`.
float8 pool_bin(Binning binning, global const float *image, int8 planes, Bin down, Bin across) {
    if (!has_entries(&down) || !has_entries(&across)) {
        return 0.0f;
    }
    // A sample outside the map is worth 0.
    bool has_zeros = down.stop - down.next < down.count || across.stop - across.next < across.count;
    float8 initial = binning.takes_max && !has_zeros ? -INFINITY : 0.0f;
    float8 result = initial;
    while (has_entries(&down)) {
        Entry y = next_entry(binning, &down);
        // Each line is added up on its own, so that a large bin loses little to rounding.
        float8 line = initial;
        for (Bin rest = across; has_entries(&rest);) {
            Entry x = next_entry(binning, &rest);
            float8 values = read_channels(image + y.cell * across.size + x.cell, planes);
            line = combine(binning, line, values * (y.weight * x.weight));
        }
        result = combine(binning, result, line);
    }
    return result;
}

// The rois must have passed the check. `channels` are those of the output, and `count` is the number of work items.
kernel void pool_rois(IN(float, map), IN(float, rois), OUT(float, y), Binning binning, Level level, int channels,
                      int height, int width, int count) {
    OPEN(map); OPEN(rois); OPEN(y);
    int index = get_global_id(0);
    if (index >= count) {
        return;
    }
    int bins = binning.rows * binning.columns;
    int blocks = (channels + CHANNELS_AT_ONCE - 1) / CHANNELS_AT_ONCE;
    int bin = index % bins;
    int first_channel = index / bins % blocks * CHANNELS_AT_ONCE;
    int roi = index / bins / blocks;
    float4 box = vload4(0, rois + 5 * roi + 1);
    if (!is_on_level(binning, level, box)) {
        return;
    }

    // Position-sensitive bins take turns along the map's channels. Otherwise each bin reads all of them.
    int turns = binning.kind == POSITION_SENSITIVE ? bins : 1;
    int8 own_channels = min(first_channel + (int8)(0, 1, 2, 3, 4, 5, 6, 7), (int8)(channels - 1));
    int8 planes = (own_channels * turns + bin % turns) * height * width;
    global const float *image = map + (int)rois[5 * roi] * channels * turns * height * width;

    Bin down = open_bin(binning, box.y, box.w, level.scale, binning.rows, bin / binning.columns, height);
    Bin across = open_bin(binning, box.x, box.z, level.scale, binning.columns, bin % binning.columns, width);
    float pooled[CHANNELS_AT_ONCE];
    vstore8(pool_bin(binning, image, planes, down, across), 0, pooled);
    for (int lane = 0; lane < CHANNELS_AT_ONCE && first_channel + lane < channels; lane++) {
        y[(roi * channels + first_channel + lane) * bins + bin] = pooled[lane];
    }
}
