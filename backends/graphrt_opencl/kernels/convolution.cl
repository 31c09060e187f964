// Convolution of NHWC maps as a product of patches and filters, with no copy of the patches.
//
// A work item keeps a tile of sums in registers: PIXELS output pixels by one panel, which is VECTORS vectors of
// filters. So each input that it reads serves a whole panel, and each weight serves PIXELS pixels. A tap, which is one
// position in the window, gives each pixel a pointer to the input's channels there, or to zeros if that is padding.
// No local memory is used, as on Mali it is no faster than the cache.
//
// A transposed convolution of stride 2 is four ordinary ones, its phases. Each makes every second pixel of every second
// row, from the taps that reach those. A matrix product is a convolution of one row with one tap.

#include "activations.cl"

#define PANEL (VECTORS * WIDTH)

// So many consecutive work items share a panel, and the next as many share their tiles of pixels.
#define TILES_IN_A_BLOCK 8

// Position i of a phase is output i * spacing + phase. Its tap k reads input
// i * stride + (phase + first_tap + k * tap_step) / spacing, if that is a whole number.
typedef struct {
    int size;
    int out;
    int positions;
    int phases;
    int spacing;
    int stride;
    int taps;
    int first_tap;
    int tap_step;
} Axis;

// Strides count floats.
typedef struct {
    int images;
    int groups;
    int depth;
    int filters;
    int x_pixel_stride;
    int x_group_stride;
    int y_pixel_stride;
    int y_group_stride;
    Axis down;
    Axis across;
} Product;

// A tile's pixels, by their positions in the phase. Beyond the last pixel, the image is one too many.
typedef struct {
    int image[PIXELS];
    int row[PIXELS];
    int column[PIXELS];
} Pixels;

Pixels pixels_from(int first, Product p) {
    int line = first / p.across.positions;
    int column = first - line * p.across.positions;
    int image = line / p.down.positions;
    int row = line - image * p.down.positions;
    Pixels pixels;
    EACH(i, PIXELS) {
        pixels.image[i] = image;
        pixels.row[i] = row;
        pixels.column[i] = column;
        if (++column == p.across.positions) {
            column = 0;
            if (++row == p.down.positions) {
                row = 0;
                image++;
            }
        }
    }
    return pixels;
}

// Whether the tap belongs to the phase.
bool find_shift(Axis axis, int phase, int tap, int *shift) {
    *shift = phase + axis.first_tap + tap * axis.tap_step;
    if (axis.spacing == 1) return true;
    bool is_whole = *shift % axis.spacing == 0;
    *shift /= axis.spacing;
    return is_whole;
}

// `input` is pixel i's value in that channel.
#define ADD_PRODUCTS(channel, input)                                                        \
    {                                                                                       \
        floats factors[VECTORS];                                                            \
        EACH(v, VECTORS) factors[v] = load_floats(weights + (channel) * PANEL + v * WIDTH); \
        EACH(i, PIXELS) EACH(v, VECTORS) sums[i][v] += input * factors[v];                  \
    }

__attribute__((always_inline))
void add_tap(floats sums[PIXELS][VECTORS], global const float *inputs[PIXELS], global const float *weights, int depth) {
    int channel = 0;
#if READS_FOURS
    for (; channel + 4 <= depth; channel += 4) {
        float4 fours[PIXELS];
        EACH(i, PIXELS) fours[i] = vload4(0, inputs[i] + channel);
        ADD_PRODUCTS(channel, fours[i].x)
        ADD_PRODUCTS(channel + 1, fours[i].y)
        ADD_PRODUCTS(channel + 2, fours[i].z)
        ADD_PRODUCTS(channel + 3, fours[i].w)
    }
#endif
    for (; channel < depth; channel++) ADD_PRODUCTS(channel, inputs[i][channel])
}

// `weights` is [group, panel, tap, depth, PANEL], and `zeros` has `depth` of them. `y` may overwrite `residual`.
kernel void convolve(
    IN(float, x), IN(float, weights), IN(float, bias), IN(float, residual), IN(float, zeros), OUT(float, y),
    Product p, Activation activation
) {
    OPEN(x); OPEN(weights); OPEN(bias); OPEN(residual); OPEN(zeros); OPEN(y);
    int panels = (p.filters + PANEL - 1) / PANEL;
    int block = get_global_id(0) / TILES_IN_A_BLOCK;
    int panel = block % panels;
    int tile = block / panels * TILES_IN_A_BLOCK + get_global_id(0) % TILES_IN_A_BLOCK;
    if (tile * PIXELS >= p.images * p.down.positions * p.across.positions) return;
    int group = get_global_id(1) % p.groups;
    int phase = get_global_id(1) / p.groups;
    int row_phase = phase / p.across.phases;
    int column_phase = phase % p.across.phases;
    int first_filter = panel * PANEL;
    Pixels pixels = pixels_from(tile * PIXELS, p);

    floats sums[PIXELS][VECTORS];
    EACH(v, VECTORS) {
        int filter = first_filter + v * WIDTH;
        floats start = bias ? load_first(bias + group * p.filters + filter, p.filters - filter) : (floats)0.0f;
        EACH(i, PIXELS) sums[i][v] = start;
    }

    x += group * p.x_group_stride;
    weights += (group * panels + panel) * p.down.taps * p.across.taps * p.depth * PANEL;
    for (int tap_row = 0; tap_row < p.down.taps; tap_row++) {
        int row_shift;
        if (!find_shift(p.down, row_phase, tap_row, &row_shift)) continue;
        for (int tap_column = 0; tap_column < p.across.taps; tap_column++) {
            int column_shift;
            if (!find_shift(p.across, column_phase, tap_column, &column_shift)) continue;
            global const float *inputs[PIXELS];
            EACH(i, PIXELS) {
                // Unsigned, so that one comparison finds the padding on both sides.
                uint row = pixels.row[i] * p.down.stride + row_shift;
                uint column = pixels.column[i] * p.across.stride + column_shift;
                bool is_inside = (pixels.image[i] < p.images) & (row < p.down.size) & (column < p.across.size);
                uint pixel = (pixels.image[i] * p.down.size + row) * p.across.size + column;
                inputs[i] = is_inside ? x + pixel * p.x_pixel_stride : zeros;
            }
            add_tap(sums, inputs, weights + (tap_row * p.across.taps + tap_column) * p.depth * PANEL, p.depth);
        }
    }

    EACH(i, PIXELS) {
        int row = pixels.row[i] * p.down.spacing + row_phase;
        int column = pixels.column[i] * p.across.spacing + column_phase;
        if (pixels.image[i] >= p.images || row >= p.down.out || column >= p.across.out) continue;
        int pixel = (pixels.image[i] * p.down.out + row) * p.across.out + column;
        EACH(v, VECTORS) {
            int filter = first_filter + v * WIDTH;
            int at = pixel * p.y_pixel_stride + group * p.y_group_stride + filter;
            floats sum = sums[i][v];
            if (residual) sum += load_first(residual + at, p.filters - filter);
            store_first(y + at, activate(sum, activation), p.filters - filter);
        }
    }
}
