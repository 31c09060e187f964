// Counts the marks of heads.cl, so that each marked row can find its place in the output without waiting for another.
//
// A mark is a byte of 0 or 1. The marks are added up in chunks, and one work group turns those sums into `starts`, the
// number of marks before each chunk. A row then has only its own chunk's earlier marks to add.

#include "common.cl"

#define CHUNK 32

int marks_between(global const uchar *marks, int first, int stop) {
    int count = 0;
    for (int row = first; row < stop; row++) {
        count += marks[row];
    }
    return count;
}

int marks_before(global const uchar *marks, global const int *starts, int row) {
    int chunk = row / CHUNK;
    return starts[chunk] + marks_between(marks, chunk * CHUNK, row);
}

// The last chunk is never full, so that `marks_before` also works for the row after the last.
kernel void count_head_marks(IN(uchar, marks), OUT(int, chunk_counts), int all_rows) {
    OPEN(marks); OPEN(chunk_counts);
    int chunk = get_global_id(0);
    if (chunk <= all_rows / CHUNK) {
        chunk_counts[chunk] = marks_between(marks, chunk * CHUNK, min((chunk + 1) * CHUNK, all_rows));
    }
}

#define MOST_ITEMS 64

// One work group. Each item has a span of chunks, and starts from the sum of the earlier items' spans.
kernel void add_up_head_chunks(IN(uchar, marks), IN(int, chunk_counts), OUT(int, starts), OUT(int, counts),
                               OUT(int, total), int images, int rows) {
    OPEN(marks); OPEN(chunk_counts); OPEN(starts); OPEN(counts); OPEN(total);
    local int span_counts[MOST_ITEMS];
    int item = get_local_id(0);
    int items = get_local_size(0);
    int chunks = images * rows / CHUNK + 1;
    int span = (chunks + items - 1) / items;
    int first = item * span;
    int stop = min(first + span, chunks);

    int count = 0;
    for (int chunk = first; chunk < stop; chunk++) {
        count += chunk_counts[chunk];
    }
    span_counts[item] = count;
    barrier(CLK_LOCAL_MEM_FENCE);

    int start = 0;
    for (int earlier = 0; earlier < item; earlier++) {
        start += span_counts[earlier];
    }
    for (int chunk = first; chunk < stop; chunk++) {
        starts[chunk] = start;
        start += chunk_counts[chunk];
    }
    if (item == items - 1) {
        *total = start;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);

    for (int image = item; image < images; image += items) {
        counts[image] = marks_before(marks, starts, (image + 1) * rows) - marks_before(marks, starts, image * rows);
    }
}
