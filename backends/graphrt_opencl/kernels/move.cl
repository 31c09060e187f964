// Kernels that move elements, with no regard to what they mean. ELEMENT_BYTES is the size of one.
//
// The elements are seen as planes of rows and columns, where the columns are the target's innermost axis. A work item
// moves one block of a plane, so the divisions that find its place are shared by the block's elements. Neighbouring
// work items have neighbouring blocks of a row, so their writes are adjacent. layers/blocks.py chooses the block.

#include "common.cl"

#if ELEMENT_BYTES == 1
typedef uchar element;
#elif ELEMENT_BYTES == 2
typedef ushort element;
#elif ELEMENT_BYTES == 4
typedef uint element;
#else
typedef ulong element;
#endif

#define MOST_OUTER_AXES 8

typedef struct {
    int planes;
    int rows;
    int columns;
    int block_rows;
    int block_columns;
    int blocks_down;
    int blocks_across;
} Blocks;

// One work item's. It has no rows if the item is beyond the last plane.
typedef struct {
    int plane;
    int first_row;
    int first_column;
    int rows;
    int columns;
} Block;

// The strides are in elements. The source's may be 0 or negative.
typedef struct {
    int size;
    int target_stride;
    int source_stride;
} Axis;

typedef struct {
    int target_start;
    int source_start;
    Axis column;
    Axis row;
    int outer_count;
    Axis outer[MOST_OUTER_AXES];  // Those that the planes count through, the innermost first.
} Strides;

Block own_block(Blocks blocks) {
    int item = get_global_id(0);
    int band = item / blocks.blocks_across;
    Block block;
    block.plane = band / blocks.blocks_down;
    block.first_row = (band - block.plane * blocks.blocks_down) * blocks.block_rows;
    block.first_column = (item - band * blocks.blocks_across) * blocks.block_columns;
    block.rows = block.plane < blocks.planes ? min(blocks.block_rows, blocks.rows - block.first_row) : 0;
    block.columns = min(blocks.block_columns, blocks.columns - block.first_column);
    return block;
}

void copy_adjacent(global element *restrict target, global const element *restrict source, int count) {
    int done = 0;
    for (; done + 4 <= count; done += 4) {
        vstore4(vload4(0, source + done), 0, target + done);
    }
    for (; done < count; done++) {
        target[done] = source[done];
    }
}

kernel void copy_strided(Blocks blocks, IN(element, x), OUT(element, y), Strides strides) {
    OPEN(x); OPEN(y);
    Block block = own_block(blocks);
    if (block.rows == 0) return;

    Axis row = strides.row;
    Axis column = strides.column;
    int to = strides.target_start + block.first_row * row.target_stride + block.first_column * column.target_stride;
    int from = strides.source_start + block.first_row * row.source_stride + block.first_column * column.source_stride;
    int rest = block.plane;
    // A fixed count lets the compiler unroll this, and so keep the axes in registers.
    for (int at = 0; at < MOST_OUTER_AXES; at++) {
        if (at < strides.outer_count) {
            Axis axis = strides.outer[at];
            int beyond = rest / axis.size;
            int position = rest - beyond * axis.size;
            to += position * axis.target_stride;
            from += position * axis.source_stride;
            rest = beyond;
        }
    }

    for (int r = 0; r < block.rows; r++) {
        global element *target = y + (to + r * row.target_stride);
        global const element *source = x + (from + r * row.source_stride);
        if (column.target_stride == 1 && column.source_stride == 1) {
            copy_adjacent(target, source, block.columns);
            continue;
        }
        for (int c = 0; c < block.columns; c++) {
            target[c * column.target_stride] = source[c * column.source_stride];
        }
    }
}

// y[plane, row] = x[plane, positions[row]], where a plane of x has `size` rows.
kernel void take_rows(Blocks blocks, IN(element, x), IN(int, positions), OUT(element, y), int size) {
    OPEN(x); OPEN(positions); OPEN(y);
    Block block = own_block(blocks);
    for (int row = block.first_row; row < block.first_row + block.rows; row++) {
        int to = (block.plane * blocks.rows + row) * blocks.columns + block.first_column;
        int from = (block.plane * size + positions[row]) * blocks.columns + block.first_column;
        copy_adjacent(y + to, x + from, block.columns);
    }
}

// Like take_rows, but a row of y is a weighted sum of `taps` rows of x.
kernel void blend_rows(
    Blocks blocks, IN(float, x), IN(int, positions), IN(float, weights), OUT(float, y), int size, int taps
) {
    OPEN(x); OPEN(positions); OPEN(weights); OPEN(y);
    Block block = own_block(blocks);
    for (int row = block.first_row; row < block.first_row + block.rows; row++) {
        for (int column = block.first_column; column < block.first_column + block.columns; column++) {
            float sum = 0;
            for (int tap = row * taps; tap < (row + 1) * taps; tap++) {
                sum += weights[tap] * x[(block.plane * size + positions[tap]) * blocks.columns + column];
            }
            y[(block.plane * blocks.rows + row) * blocks.columns + column] = sum;
        }
    }
}
