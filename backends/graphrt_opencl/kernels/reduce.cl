// Reductions and searches, with one result for each column. columns.cl has the method.

#include "columns.cl"

// What is done to the joined terms. layers/reductions.py has the same list.
enum Finish { AS_IT_IS, MEAN, ROOT, LOGARITHM };

kernel void reduce(Columns columns, IN(float, x), OUT(float, y), int term, int join, int finish) {
    local float shared[TEAM];
    OPEN(x); OPEN(y);
    if (TEAM == 1 && own_column() >= columns.count) return;
    float result = reduced(join, term, 0, x + column_start(columns, own_column()), columns, shared);
    if (finish == MEAN) result /= columns.length;
    if (finish == ROOT) result = sqrt(result);
    if (finish == LOGARITHM) result = log(result);
    if (place_in_team() == 0) y[own_column()] = result;
}

kernel void log_sum_exp(Columns columns, IN(float, x), OUT(float, y)) {
    local float shared[TEAM];
    OPEN(x); OPEN(y);
    if (TEAM == 1 && own_column() >= columns.count) return;
    x += column_start(columns, own_column());
    // The largest is taken out first, so that exp does not overflow.
    float largest = reduced(LARGEST, VALUE, 0, x, columns, shared);
    float shift = isfinite(largest) ? largest : 0;
    float sum = reduced(SUM, EXPONENTIAL, shift, x, columns, shared);
    if (place_in_team() == 0) y[own_column()] = log(sum) + shift;
}

// The first or last position of the LARGEST or SMALLEST value. A NaN beats any number.
kernel void search(Columns columns, IN(float, x), OUT(long, y), int join, int wants_last) {
    local float shared[TEAM];
    OPEN(x); OPEN(y);
    if (TEAM == 1 && own_column() >= columns.count) return;
    x += column_start(columns, own_column());
    float best = reduced(join, VALUE, 0, x, columns, shared);

    // Positions are counted from the end that wins ties, so the smallest is wanted either way.
    int last = columns.length - 1;
    int steps = place_in_team();
    for (; steps < last; steps += TEAM) {
        float value = x[(wants_last ? last - steps : steps) * columns.inner];
        if (value == best || value != value) break;
    }
#if TEAM > 1
    local int fewest_steps;
    if (place_in_team() == 0) fewest_steps = last;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_min(&fewest_steps, steps);
    barrier(CLK_LOCAL_MEM_FENCE);
    steps = fewest_steps;
#endif
    if (place_in_team() == 0) y[own_column()] = wants_last ? last - steps : steps;
}
