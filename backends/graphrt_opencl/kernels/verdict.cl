// For a kernel of one work group that checks a node's data, and leaves 1 in `verdict` if some of it is bad.

// Every work item must call this, with what it found in its share of the data.
void give_verdict(global int *verdict, bool is_bad) {
    if (get_local_id(0) == 0) {
        *verdict = 0;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (is_bad) {
        atomic_or(verdict, 1);
    }
}

// Of a roi's first column.
bool names_an_image(float column, int images) {
    return column >= 0.0f && column == floor(column) && convert_int_sat(column) < images;
}
