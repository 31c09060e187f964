// A window that slides over NHWC maps and keeps their channels apart. WIDTH divides the number of channels.

#include "vectors.cl"

// As in graphrt.backend.params.sliding.
typedef struct {
    int size;
    int taps;
    int stride;
    int dilation;
    int pad_before;
    int pad_after;
    int out;
} Axis;

typedef struct {
    int images;
    int channels;
    Axis down;
    Axis across;
} Windows;

// Of an output. Beyond the last one, the image is too large.
typedef struct {
    int image;
    int row;
    int column;
    int channel;
} Place;

// The first of an item's `pixels` neighbours in a row. Consecutive items have consecutive vectors of channels.
Place place_of(int item, int pixels, Windows w) {
    int vectors = w.channels / WIDTH;
    int tiles_across = (w.across.out + pixels - 1) / pixels;
    int tile = item / vectors;
    int line = tile / tiles_across;
    Place place;
    place.image = line / w.down.out;
    place.row = line - place.image * w.down.out;
    place.column = (tile - line * tiles_across) * pixels;
    place.channel = (item - tile * vectors) * WIDTH;
    return place;
}

int input_of(Axis axis, int output, int tap) {
    return output * axis.stride + tap * axis.dilation - axis.pad_before;
}

bool is_inside(Axis axis, int input) {
    return (uint)input < (uint)axis.size;
}

// Where the place's channels are in the first pixel of an input row.
int input_row_at(Windows w, Place place, int row) {
    return (place.image * w.down.size + row) * w.across.size * w.channels + place.channel;
}

int output_at(Windows w, Place place) {
    return ((place.image * w.down.out + place.row) * w.across.out + place.column) * w.channels + place.channel;
}
