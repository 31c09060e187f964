// Opens, sorts, joins and counts the lists that lists.cl describes.
//
// The sort is a merge sort in which each key finds its own place, so it needs no barrier and no local memory. A list is
// a row of sorted runs, at first of one key each. A pass merges several runs into one: a key's new place is the number
// of keys that precede it in those runs, and a binary search of each run gives that. Where only the best `limit` keys
// are wanted, no run keeps more.

#include "lists.cl"
#include "sums.cl"

// Empties the lists, each of which has room for `places_per_row` keys for each row of its image.
// An image has `rows` rows, unless `first_rows` says where each image starts among `rows` in all.
kernel void open_lists(
    LISTS(lists), IN(uint, first_rows), int images, int rows, int lists_per_image, int places_per_row
) {
    OPEN_LISTS(lists); OPEN(first_rows);
    int list = get_global_id(0);
    if (list >= images * lists_per_image) {
        return;
    }
    int image = list / lists_per_image;
    uint first_row = first_rows ? first_rows[image] : image * rows;
    uint own_rows = first_rows ? first_rows[image + 1] - first_row : rows;
    uint earlier_rows = first_row * lists_per_image + remainder_of(list, lists_per_image) * own_rows;
    lists_starts[list] = earlier_rows * places_per_row;
    lists_counts[list] = 0;
}

// By class and then by rank, where an index is `row * classes + class`. One class leaves only the rank.
bool precedes(ulong key, ulong other, int classes) {
    if (classes == 1) {
        return key < other;
    }
    int label = index_of(key) % classes;
    int other_label = index_of(other) % classes;
    return label == other_label ? key < other : label < other_label;
}

int count_preceding(global const ulong *run, int length, ulong key, int classes) {
    int low = 0;
    while (length > 1) {
        int lower_half = length / 2;
        low += precedes(run[low + lower_half - 1], key, classes) ? lower_half : 0;
        length -= lower_half;
    }
    return low + precedes(run[low], key, classes);
}

// Merges runs that start every `run` places into runs that start every `merged_run`. Both are powers of two.
// Keys from the place `most` on take no part.
kernel void merge_runs(LISTS(lists), OUT(ulong, merged), int run, int merged_run, int most, int limit, int classes) {
    OPEN_LISTS(lists); OPEN(merged);
    int list = get_global_id(1);
    int count = min(lists_counts[list], most);
    global const ulong *keys = lists_keys + lists_starts[list];
    merged += lists_starts[list];

    FOR_EACH_PLACE(place, count) {
        int place_in_run = place & (run - 1);
        if (place_in_run >= limit) {
            continue;
        }
        ulong key = keys[place];
        int first = place & ~(merged_run - 1);
        int end = min(first + merged_run, count);
        int preceding = place_in_run;
        for (int start = first; start < end && preceding < limit; start += run) {
            if (start != place - place_in_run) {
                preceding += count_preceding(keys + start, min(min(run, limit), end - start), key, classes);
            }
        }
        if (preceding < limit) {
            merged[first + preceding] = key;
        }
    }
}

// Appends each `parts_per_list` lists of `parts` to one of `joined`.
kernel void join_lists(LISTS(parts), LISTS(joined), int parts_per_list) {
    OPEN_LISTS(parts); OPEN_LISTS(joined);
    int part = get_global_id(1);
    FOR_EACH_PLACE(place, parts_counts[part]) {
        APPEND(joined, part / parts_per_list, parts_keys[parts_starts[part] + place]);
    }
}

// For one work group. `add_up` says what `firsts` and `limit` are.
// `report` and `image_counts` are optional; the latter gets the sum of each image's counts.
kernel void add_up_counts(
    IN(uint, counts), OUT(uint, firsts), OUT(int, report), OUT(int, image_counts),
    int images, int counts_per_image, uint limit
) {
    OPEN(counts); OPEN(firsts); OPEN(report); OPEN(image_counts);
    local uint shares[SUMMING_GROUP];
    int item = get_local_id(0);
    int length = images * counts_per_image;
    add_up(counts, length, limit, firsts, shares);
    if (item == 0 && report) {
        report[ROWS_FOUND] = firsts[length];
    }
    for (int image = item; image_counts && image < images; image += get_local_size(0)) {
        image_counts[image] = firsts[(image + 1) * counts_per_image] - firsts[image * counts_per_image];
    }
}
