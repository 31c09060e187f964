// Greedy NMS. A work group takes one group of candidates, which suppress each other, a tile at a time in rank order.
//
// 1. Each candidate of the tile is compared with the boxes kept so far, and with the better candidates of the tile.
//    That gives one mask of the candidates that are beaten already, and for each other one a mask of its rivals.
// 2. The masks alone then decide, in rank order, who stays: a candidate that is not beaten and has no rival that stays.
//
// So a candidate never meets a suppressed box of an earlier tile, nothing is done once enough boxes are kept, and there
// is no table of all pairs. A mask holds for one threshold, so a tile ends early where `eta` lowers the threshold.

#include "lists.cl"

// As in boxes.cl: the NumPy backend rounds each product.
#pragma OPENCL FP_CONTRACT OFF

// The bits of a mask.
#define LARGEST_TILE 32

// As NmsRules has them.
typedef struct {
    float iou_threshold;
    float eta;
    float offset;
    int gap_separates;
    int flipped_survive;
    int empty_collide;
} Rules;

typedef struct {
    int top_k;             // The candidates of a list that take part.
    int room;              // For the boxes that a group keeps.
    int indices_per_box;   // More than 1 where the classes share a box.
    int groups_per_list;   // If more than 1, a group is those of the list's candidates that are of one class,
    int classes;           // of so many,
    int background;        // leaving this one out.
} Groups;

// Not a float4, as Oclgrind's check for uninitialised values crashes on comparisons among a vector's own elements.
typedef struct {
    float x1;
    float y1;
    float x2;
    float y2;
} Box;

Box box_at(global const float *boxes, size_t place) {
    Box box = {boxes[4 * place], boxes[4 * place + 1], boxes[4 * place + 2], boxes[4 * place + 3]};
    return box;
}

bool is_finite(Box box) {
    return isfinite(box.x1) && isfinite(box.y1) && isfinite(box.x2) && isfinite(box.y2);
}

bool is_flipped(Box box) {
    return box.x2 < box.x1 || box.y2 < box.y1;
}

float area_of(Box box, float offset) {
    return (box.x2 - box.x1 + offset) * (box.y2 - box.y1 + offset);
}

// Both boxes are finite. `demands` is null, or the least width and height that the boxes must have in common, and
// then the x and y that the centre of that part must be below.
bool suppresses(Box box, Box other, float threshold, Rules rules, global const float *demands) {
    float left = max(box.x1, other.x1);
    float top = max(box.y1, other.y1);
    float width = fmax(min(box.x2, other.x2) - left + rules.offset, 0.0f);
    float height = fmax(min(box.y2, other.y2) - top + rules.offset, 0.0f);
    if (demands) {
        bool is_too_small = width < demands[0] || height < demands[1];
        if (is_too_small || left + width * 0.5f >= demands[2] || top + height * 0.5f >= demands[3]) {
            return true;
        }
    }
    if (rules.empty_collide && area_of(box, rules.offset) == 0 && area_of(other, rules.offset) == 0) {
        return true;
    }
    float common = width * height;
    if (common == 0) {
        return false;
    }
    if (rules.gap_separates && (box.x1 > other.x2 || box.y1 > other.y2 || other.x1 > box.x2 || other.y1 > box.y2)) {
        return false;
    }
    if (rules.flipped_survive && (is_flipped(box) || is_flipped(other))) {
        return false;
    }
    return common / (area_of(box, rules.offset) + area_of(other, rules.offset) - common) > threshold;
}

bool is_in_group(ulong key, int group, Groups groups) {
    if (groups.groups_per_list == 1) {
        return true;
    }
    int label = index_of(key) % groups.classes;
    return foreground_number(label, groups.background) == remainder_of(group, groups.groups_per_list);
}

// What the tile's masks decide.
typedef struct {
    uint staying;     // A bit for each candidate.
    int decided;      // How many candidates had their turn.
    float threshold;  // For the next tile.
} Verdict;

Verdict decide(uint beaten, local const uint *rivals, int length, int vacancies, float threshold, float eta) {
    Verdict verdict = {0, 0, threshold};
    float lowered = threshold > 0.5f ? threshold * eta : threshold;
    bool is_over = false;
    while (verdict.decided < length && !is_over) {
        int slot = verdict.decided++;
        if (!(beaten >> slot & 1) && !(rivals[slot] & verdict.staying)) {
            verdict.staying |= 1u << slot;
            verdict.threshold = lowered;
            vacancies--;
            is_over = vacancies == 0 || lowered < threshold;
        }
    }
    return verdict;
}

// Gives a list of `kept` for each group, in rank order. A box that is not finite takes up a place among the top k, but
// is never kept. `demands` has a row for each list. It is optional, as are `given_limit` and `given_threshold`.
kernel void suppress_overlaps(
    LISTS(ranked), IN(float, boxes), IN(float, demands), IN(long, given_limit), IN(float, given_threshold),
    LISTS(kept), INOUT(float, kept_boxes), Rules rules, Groups groups
) {
    OPEN_LISTS(ranked); OPEN(boxes); OPEN(demands); OPEN(given_limit); OPEN(given_threshold);
    OPEN_LISTS(kept); OPEN(kept_boxes);
    local Box tile_boxes[LARGEST_TILE];
    local uint rivals[LARGEST_TILE];
    local uint beaten;

    // The work items of one slot share its candidate's comparisons. The first of them, in lane 0, does the rest.
    int tile = min((int)get_local_size(0), LARGEST_TILE);
    int item = get_local_id(0);
    int slot = remainder_of(item, tile);
    int lane = item / tile;
    int lanes = (int)get_local_size(0) / tile;

    int group = get_global_id(1);
    int list = group / groups.groups_per_list;
    int count = min(ranked_counts[list], groups.top_k);
    int first_kept = group * groups.room;
    int limit = given_limit ? (int)clamp(*given_limit, 0L, (long)groups.room) : groups.room;
    float threshold = given_threshold ? *given_threshold : rules.iou_threshold;
    global const ulong *keys = ranked_keys + ranked_starts[list];
    global const float *own_demands = demands ? demands + 4 * list : 0;

    int kept_count = 0;
    int first = 0;
    while (first < count && kept_count < limit) {
        int length = min(tile, count - first);
        ulong key = keys[first + min(slot, length - 1)];
        Box box = box_at(boxes, index_of(key) / groups.indices_per_box);
        if (lane == 0) {
            tile_boxes[slot] = box;
            rivals[slot] = 0;
        }
        if (item == 0) {
            beaten = 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        bool is_beaten = slot >= length || !is_finite(box) || !is_in_group(key, group, groups);
        for (int place = lane; place < kept_count && !is_beaten; place += lanes) {
            is_beaten = suppresses(box_at(kept_boxes, first_kept + place), box, threshold, rules, own_demands);
        }
        if (is_beaten) {
            atomic_or(&beaten, 1u << slot);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        uint own_rivals = 0;
        for (int better = lane; better < slot && !(beaten >> slot & 1); better += lanes) {
            if (!(beaten >> better & 1) && suppresses(tile_boxes[better], box, threshold, rules, own_demands)) {
                own_rivals |= 1u << better;
            }
        }
        if (own_rivals) {
            atomic_or(rivals + slot, own_rivals);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        // Each work item reaches the same verdict, which is cheaper than to pass it round.
        Verdict verdict = decide(beaten, rivals, length, limit - kept_count, threshold, rules.eta);
        if (lane == 0 && verdict.staying >> slot & 1) {
            int place = first_kept + kept_count + popcount(verdict.staying & ((1u << slot) - 1));
            kept_keys[place] = key;
            vstore4((float4)(box.x1, box.y1, box.x2, box.y2), place, kept_boxes);
        }
        kept_count += popcount(verdict.staying);
        first += verdict.decided;
        threshold = verdict.threshold;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    }
    if (item == 0) {
        kept_starts[group] = first_kept;
        kept_counts[group] = kept_count;
    }
}
