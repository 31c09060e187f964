// What reductions and normalisations share: going along one axis of a float tensor.
//
// The tensor is seen as [outer, length, inner]. A column is the `length` elements that differ only along the middle
// axis. TEAM work items share a column, and take its elements in turn. With a TEAM of 1, each has a column of its
// own. Otherwise the team is the work group, which joins its items' results by a tree in local memory.

#include "common.cl"

// So many terms are joined apart from the rest, which keeps a long sum from losing the small ones.
#define CHUNK 256

// What an element is turned into, and how those terms are joined. layers/columns.py has the same lists.
enum Term { VALUE, MAGNITUDE, SQUARE, EXPONENTIAL };
enum Join { SUM, PRODUCT, LARGEST, SMALLEST };

typedef struct {
    int count;
    int length;
    int inner;
} Columns;

// All of a team get the same. With a TEAM of 1, it may be beyond the last.
int own_column(void) {
    return TEAM == 1 ? get_global_id(0) : get_group_id(0);
}

int place_in_team(void) {
    return TEAM == 1 ? 0 : get_local_id(0);
}

int column_start(Columns columns, int column) {
    int outer = column / columns.inner;
    return outer * columns.length * columns.inner + (column - outer * columns.inner);
}

float term_of(int term, float value) {
    switch (term) {
        case MAGNITUDE: return fabs(value);
        case SQUARE: return value * value;
        case EXPONENTIAL: return exp(value);
        default: return value;
    }
}

// The result for no terms.
float neutral(int join) {
    switch (join) {
        case PRODUCT: return 1;
        case LARGEST: return -INFINITY;
        case SMALLEST: return INFINITY;
        default: return 0;
    }
}

// Unlike fmax and fmin, this keeps a NaN.
float joined(int join, float a, float b) {
    switch (join) {
        case PRODUCT: return a * b;
        case LARGEST: return a > b || a != a ? a : b;
        case SMALLEST: return a < b || a != a ? a : b;
        default: return a + b;
    }
}

// Every item of the team must call this, and each gets the result. `shared` has room for TEAM floats.
float joined_by_team(int join, float own, local float *shared) {
#if TEAM > 1
    int place = place_in_team();
    shared[place] = own;
    for (int distance = TEAM / 2; distance > 0; distance /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (place < distance) shared[place] = joined(join, shared[place], shared[place + distance]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    own = shared[0];
    barrier(CLK_LOCAL_MEM_FENCE);  // The next call writes there again.
#endif
    return own;
}

// Joins the terms of `element - shift` over the column that starts at x.
float reduced(int join, int term, float shift, global const float *x, Columns columns, local float *shared) {
    float total = neutral(join);
    for (int first = place_in_team(); first < columns.length; first += CHUNK * TEAM) {
        int end = min(first + CHUNK * TEAM, columns.length);
        float part = neutral(join);
        for (int at = first; at < end; at += TEAM) {
            part = joined(join, part, term_of(term, x[at * columns.inner] - shift));
        }
        total = joined(join, total, part);
    }
    return joined_by_team(join, total, shared);
}
