// CollectProposals. All levels' rois become one list, whose best are dealt out to a list for each image.
// A candidate's index is its row among the joined levels.

#include "lists.cl"

// It comes before `offer_rois`, any of whose work items may find bad data.
kernel void clear_report(OUT(int, report)) {
    OPEN(report);
    if (get_global_id(0) == 0) {
        report[HAS_BAD_DATA] = false;
    }
}

// For one level, whose rows start at `first_index` among the joined ones. A work item takes one row.
kernel void offer_rois(
    IN(float, rois), IN(float, scores), IN(int, first_rows),
    OUT(float, joined_rois), OUT(float, joined_scores), LISTS(candidates), INOUT(int, report),
    int images, int rows, int first_index
) {
    OPEN(rois); OPEN(scores); OPEN(first_rows);
    OPEN(joined_rois); OPEN(joined_scores); OPEN_LISTS(candidates); OPEN(report);
    int row = get_global_id(0);
    bool has_bad_counts = first_rows[images] != rows;
    if (has_bad_counts || (row < rows && rois[5 * row] != image_of_row(first_rows, images, row))) {
        atomic_or(report + HAS_BAD_DATA, 1);
        return;
    }
    if (row >= rows || isnan(scores[row])) {
        return;
    }
    size_t index = first_index + row;
    for (int column = 0; column < 5; column++) {
        joined_rois[5 * index + column] = rois[5 * row + column];
    }
    joined_scores[index] = scores[row];
    APPEND(candidates, 0, key_of(scores[row], index));
}

kernel void deal_rois(LISTS(best), IN(float, joined_rois), LISTS(by_image), int limit) {
    OPEN_LISTS(best); OPEN(joined_rois); OPEN_LISTS(by_image);
    FOR_EACH_PLACE(place, min(best_counts[0], limit)) {
        ulong key = best_keys[best_starts[0] + place];
        int image = joined_rois[5 * (size_t)index_of(key)];
        APPEND(by_image, image, key);
    }
}

kernel void write_collected(
    LISTS(chosen), IN(int, first_rows), IN(float, joined_rois), IN(float, joined_scores),
    OUT(float, rois), OUT(float, roi_scores)
) {
    OPEN_LISTS(chosen); OPEN(first_rows); OPEN(joined_rois); OPEN(joined_scores); OPEN(rois); OPEN(roi_scores);
    int image = get_global_id(1);
    FOR_EACH_PLACE(place, first_rows[image + 1] - first_rows[image]) {
        size_t index = index_of(chosen_keys[chosen_starts[image] + place]);
        size_t row = first_rows[image] + place;
        for (int column = 0; column < 5; column++) {
            rois[5 * row + column] = joined_rois[5 * index + column];
        }
        roi_scores[row] = joined_scores[index];
    }
}
