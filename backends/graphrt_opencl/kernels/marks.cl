// Counts the marks of heads.cl, so that each marked row can find its place in the output without waiting for another.
//
// A mark is a byte of 0 or 1. The marks are added up in chunks, and one work group turns those sums into `starts`, the
// number of marks before each chunk. A row then has only its own chunk's earlier marks to add.

#include "common.cl"
#include "sums.cl"

#define CHUNK 32

int marks_between(global const uchar *marks, int first, int stop) {
    int count = 0;
    for (int row = first; row < stop; row++) {
        count += marks[row];
    }
    return count;
}

int marks_before(global const uchar *marks, global const uint *starts, int row) {
    int chunk = row / CHUNK;
    return starts[chunk] + marks_between(marks, chunk * CHUNK, row);
}

// The last chunk is never full, so that `marks_before` also works for the row after the last.
kernel void count_head_marks(IN(uchar, marks), OUT(uint, chunk_counts), int all_rows) {
    OPEN(marks); OPEN(chunk_counts);
    int chunk = get_global_id(0);
    if (chunk <= all_rows / CHUNK) {
        chunk_counts[chunk] = marks_between(marks, chunk * CHUNK, min((chunk + 1) * CHUNK, all_rows));
    }
}

// For one work group. `starts` has one more entry than there are chunks, for the number of all marks.
kernel void add_up_head_chunks(IN(uchar, marks), IN(uint, chunk_counts), OUT(uint, starts), OUT(int, counts),
                               OUT(int, total), int images, int rows) {
    OPEN(marks); OPEN(chunk_counts); OPEN(starts); OPEN(counts); OPEN(total);
    local uint shares[SUMMING_GROUP];
    int item = get_local_id(0);
    int chunks = images * rows / CHUNK + 1;
    add_up(chunk_counts, chunks, CHUNK, starts, shares);
    if (item == 0) {
        *total = starts[chunks];
    }
    for (int image = item; image < images; image += get_local_size(0)) {
        counts[image] = marks_before(marks, starts, (image + 1) * rows) - marks_before(marks, starts, image * rows);
    }
}
