// Running sums of counts, which tell each row of a data-dependent output its place.

// As `SUMMING_GROUP` of function.py.
#define SUMMING_GROUP 64

// For one work group of at most SUMMING_GROUP items, all of which must call this. `shares` has room for as many.
//
// `firsts` gets the sum of the counts before each one, and then the sum of all. Every item may read it afterwards.
// No count is taken as more than `limit`, and a sum stops at UINT_MAX, so negative or huge counts give a huge total.
void add_up(global const uint *counts, int length, uint limit, global uint *firsts, local uint *shares) {
    int item = get_local_id(0);
    int items = get_local_size(0);
    int share = (length + items - 1) / items;
    int start = min(item * share, length);
    int end = min(start + share, length);

    uint own_sum = 0;
    for (int index = start; index < end; index++) {
        own_sum = add_sat(own_sum, min(counts[index], limit));
    }
    shares[item] = own_sum;
    barrier(CLK_LOCAL_MEM_FENCE);

    uint total = 0;
    for (int earlier = 0; earlier < item; earlier++) {
        total = add_sat(total, shares[earlier]);
    }
    for (int index = start; index < end; index++) {
        firsts[index] = total;
        total = add_sat(total, min(counts[index], limit));
    }
    if (item == items - 1) {
        firsts[length] = total;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
}
