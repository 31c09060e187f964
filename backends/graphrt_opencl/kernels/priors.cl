// PriorBox, PriorBoxClustered and ComputeAllAnchors repeat one cell's boxes over a grid. A work item makes one box.

#include "common.cl"
#include "boxes.cl"

// As in graphrt.backend.params.priors.
typedef struct {
    int height, width;
    float step_x, step_y, offset;
} Grid;

float4 spread_box(Grid grid, global const float *cell_boxes, int per_cell, int index) {
    int cell = index / per_cell;
    float2 centre = ((float2)(cell % grid.width, cell / grid.width) + grid.offset) * (float2)(grid.step_x, grid.step_y);
    return centre.xyxy + vload4(index % per_cell, cell_boxes);
}

kernel void spread_anchors(IN(float, anchors), OUT(float, y), Grid grid, int per_cell, int count) {
    OPEN(anchors); OPEN(y);
    int index = get_global_id(0);
    if (index < count) {
        vstore4(spread_box(grid, anchors, per_cell, index), index, y);
    }
}

// `y` has the boxes, as fractions of `extent`, and then as many copies of the variances.
kernel void spread_priors(IN(float, cell_boxes), OUT(float, y), float4 extent, float4 lowest, float4 highest,
                          float4 variances, Grid grid, int per_cell, int count) {
    OPEN(cell_boxes); OPEN(y);
    int index = get_global_id(0);
    if (index >= count) {
        return;
    }
    float4 box = spread_box(grid, cell_boxes, per_cell, index) / extent;
    box.lo = lesser_or_nan(greater_or_nan(box.lo, lowest.lo), highest.lo);
    box.hi = lesser_or_nan(greater_or_nan(box.hi, lowest.hi), highest.hi);
    vstore4(box, index, y);
    vstore4(variances, count + index, y);
}
