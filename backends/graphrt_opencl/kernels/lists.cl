// Lists of candidates, which every node that selects boxes works on.
//
// A candidate is one 64-bit key: its score's rank, and then its index. So the better of two candidates has the lesser
// key, a tie goes to the lower index, and no two keys are equal. Work items append keys in any order. A list is always
// sorted before its order matters, so the result is the same in each run.
//
// A set of lists is three arrays: all the keys, where each list starts among them, and how long each is. Only the
// device knows the lengths. A kernel is therefore launched with a fixed number of work items for each list, which share
// its keys out with FOR_EACH_PLACE, and its time follows the length.

#include "common.cl"

#define LISTS(name) INOUT(ulong, name##_keys), INOUT(int, name##_starts), INOUT(int, name##_counts)
#define OPEN_LISTS(name) OPEN(name##_keys); OPEN(name##_starts); OPEN(name##_counts)

#define FOR_EACH_PLACE(place, count) for (int place = get_global_id(0); place < (count); place += get_global_size(0))

#define APPEND(name, list, key) name##_keys[name##_starts[list] + atomic_inc(name##_counts + (list))] = (key)

// The entries of the report that the host reads.
#define ROWS_FOUND 0
#define HAS_BAD_DATA 1

// Neither is negative. Beside a signed `/` of the same numbers, a signed `%` becomes code that Oclgrind cannot check.
int remainder_of(int number, int divisor) {
    return (uint)number % (uint)divisor;
}

// It falls as the score rises, and is the same for both zeros. The score is not NaN.
uint rank_of(float score) {
    uint bits = as_uint(score);
    uint size = bits & 0x7fffffff;
    return bits > 0x80000000 ? bits : 0x7fffffff - size;
}

// `score > threshold`, even on a device that takes the tiniest numbers for zero.
bool is_above(float score, float threshold) {
    return !isnan(score) && !isnan(threshold) && rank_of(score) < rank_of(threshold);
}

ulong key_of(float score, int index) {
    return (ulong)rank_of(score) << 32 | (uint)index;
}

int index_of(ulong key) {
    return (int)(key & 0x7fffffff);
}

// The class's number among those that are reported. `background` is -1 if they all are.
int foreground_number(int label, int background) {
    return background >= 0 && label > background ? label - 1 : label;
}

// The last image that starts at the row or before it.
int image_of_row(global const int *first_rows, int images, int row) {
    int low = 0;
    int high = images;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (first_rows[middle] <= row) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}
