// Turns indices that are data into the positions that take_rows trusts. INDEX_BYTES is the size of an index.
// It runs as one work group, whose items take the indices in turn.

#include "common.cl"
#include "verdict.cl"

#if INDEX_BYTES == 1
typedef char index_type;
#elif INDEX_BYTES == 2
typedef short index_type;
#elif INDEX_BYTES == 4
typedef int index_type;
#else
typedef long index_type;
#endif

kernel void check_indices(IN(index_type, indices), OUT(int, positions), OUT(int, verdict), int count, int size) {
    OPEN(indices); OPEN(positions); OPEN(verdict);
    bool is_bad = false;
    for (int at = get_local_id(0); at < count; at += get_local_size(0)) {
        index_type given = indices[at];
        if (given < -size || given >= size) {
            is_bad = true;
        } else {
            positions[at] = given < 0 ? given + size : given;
        }
    }
    give_verdict(verdict, is_bad);
}
