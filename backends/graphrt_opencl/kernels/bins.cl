// Along one axis, a roi's bin is a list of cells with weights. A `Bin` hands them out one by one, in rising order, so
// the list is never stored. Only the part of a bin that lies on the map is walked, which bounds the cost by the map.

#pragma OPENCL FP_CONTRACT OFF

enum { SAMPLES, WHOLE_CELLS, POSITION_SENSITIVE };

// As in graphrt.backend.params.rois.
typedef struct {
    int kind, rows, columns, takes_max, sampling_ratio, aligned;
    float offset;
} Binning;

typedef struct {
    int size;        // Of the map.
    int count;       // What a mean is taken of: samples, also those outside the map, or whole cells.
    int next, stop;  // The samples or whole cells that are left.
    float origin, side;
    bool owes;  // Samples also weigh on the cell after theirs, and that one is still to be handed out.
    int owed_cell;
    float owed_weight;
} Bin;

typedef struct {
    int cell;
    float weight;
} Entry;

// A GPU's division may be a few floats off, so that 14 / 7 rounds up to 3. One correction mends that.
float divide(float a, float b) {
    float quotient = a / b;
    float correction = fma(-quotient, b, a) / b;
    return isfinite(correction) ? quotient + correction : quotient;
}

// A flipped roi is walked from its end, so positions always rise with `sample`.
float sample_position(const Bin *bin, int sample) {
    int step = bin->side < 0.0f ? bin->count - 1 - sample : sample;
    return bin->origin + divide((step + 0.5f) * bin->side, bin->count);
}

// By bisection, as a bin may have millions. Most lie wholly on one side of `limit`.
int samples_below(const Bin *bin, float limit) {
    if (bin->count == 0 || sample_position(bin, 0) >= limit) {
        return 0;
    }
    if (sample_position(bin, bin->count - 1) < limit) {
        return bin->count;
    }
    int below = 0;
    int not_below = bin->count - 1;
    while (not_below - below > 1) {
        int middle = (below + not_below) / 2;
        if (sample_position(bin, middle) < limit) {
            below = middle;
        } else {
            not_below = middle;
        }
    }
    return not_below;
}

void place_samples(Bin *bin, Binning binning, float near, float far, float scale, int bins, int index) {
    float shift = binning.aligned ? 0.5f : 0.0f;
    float start = near * scale - shift;
    float length = far * scale - shift - start;
    bin->side = divide(binning.aligned ? length : fmax(length, 1.0f), bins);
    bin->origin = start + index * bin->side;
    bin->count = binning.sampling_ratio ? binning.sampling_ratio : max(0, (int)ceil(bin->side));
    // Samples from -1 to `size`, both included, are on the map.
    bin->next = samples_below(bin, -1.0f);
    bin->stop = samples_below(bin, nextafter((float)bin->size, INFINITY));
}

// `edge` is a whole number, and counts from `origin`.
int cell_at(int origin, float edge, int size) {
    return clamp(add_sat(origin, convert_int_sat(edge)), 0, size);
}

void place_whole_cells(Bin *bin, Binning binning, float near, float far, float scale, int bins, int index) {
    int origin = 0;
    float start = 0.0f;
    float length;
    if (binning.kind == WHOLE_CELLS) {  // The roi is rounded on the map.
        origin = (int)round(near * scale);
        length = max((int)round(far * scale) - origin + 1, 1);
    } else {  // The roi is rounded on the image.
        start = round(near) * scale;
        length = fmax((round(far) + 1.0f) * scale - start, 0.1f);
    }
    float side = divide(length, bins);
    bin->next = cell_at(origin, floor(start + index * side), bin->size);
    bin->stop = cell_at(origin, ceil(start + (index + 1) * side), bin->size);
    bin->count = bin->stop - bin->next;
}

// Bin `index` of `bins`, for a roi from `near` to `far` on a map of `size` cells.
Bin open_bin(Binning binning, float near, float far, float scale, int bins, int index, int size) {
    Bin bin = {size, 0, 0, 0, 0.0f, 0.0f, false, 0, 0.0f};
    if (binning.kind == SAMPLES) {
        place_samples(&bin, binning, near, far, scale, bins, index);
    } else {
        place_whole_cells(&bin, binning, near, far, scale, bins, index);
    }
    return bin;
}

bool has_entries(const Bin *bin) {
    return bin->owes || bin->next < bin->stop;
}

float next_position(const Bin *bin) {
    return clamp(sample_position(bin, bin->next), 0.0f, bin->size - 1.0f);
}

// For a maximum, each sample gives two entries of its own.
Entry next_term(Bin *bin) {
    if (bin->owes) {
        bin->owes = false;
        Entry owed = {bin->owed_cell, bin->owed_weight};
        return owed;
    }
    float position = next_position(bin);
    int cell = min((int)position, bin->size - 1);
    bin->next++;
    bin->owes = true;
    bin->owed_cell = min(cell + 1, bin->size - 1);
    bin->owed_weight = position - cell;
    Entry entry = {cell, 1.0f - bin->owed_weight};
    return entry;
}

// For a mean, each cell comes once, with the weights of all the samples beside it.
Entry next_share(Bin *bin) {
    int cell = bin->owes ? bin->owed_cell : min((int)next_position(bin), bin->size - 1);
    float weight = bin->owes ? bin->owed_weight : 0.0f;
    bin->owes = false;
    bin->owed_cell = cell + 1;
    bin->owed_weight = 0.0f;
    for (; bin->next < bin->stop; bin->next++) {
        float fraction = next_position(bin) - cell;
        if (fraction >= 1.0f && cell + 1 < bin->size) {
            break;
        }
        weight += 1.0f - fraction;
        bin->owes = cell + 1 < bin->size;
        bin->owed_weight += fraction;
    }
    Entry entry = {cell, weight / bin->count};
    return entry;
}

Entry next_entry(Binning binning, Bin *bin) {
    if (binning.kind == SAMPLES) {
        return binning.takes_max ? next_term(bin) : next_share(bin);
    }
    Entry entry = {bin->next++, binning.takes_max ? 1.0f : 1.0f / bin->count};
    return entry;
}
