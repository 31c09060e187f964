// Greedy NMS. A work group takes one group of candidates, which suppress each other, a tile at a time in rank order.
//
// 1. Each candidate of the tile is compared with the boxes kept so far, and with the better candidates of the tile.
//    That gives one mask of the candidates that are beaten already, and for each other one a mask of its rivals.
// 2. The masks alone then decide, in rank order, who stays: a candidate that is not beaten and has no rival that stays.
//
// So a candidate never meets a suppressed box of an earlier tile, nothing is done once enough boxes are kept, and there
// is no table of all pairs. A mask holds for one threshold, so a tile ends early where `eta` lowers the threshold.

#include "lists.cl"
#include "boxes.cl"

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

float area_of(float4 box, float offset) {
    float2 sides = box_sides(box, offset);
    return sides.x * sides.y;
}

bool is_flipped(float4 box) {
    return box.z < box.x || box.w < box.y;
}

// Both boxes are finite. `demands` is null, or the least width and height that the boxes must have in common, and
// then the x and y that the centre of that part must be below.
bool suppresses(float4 box, float4 other, float threshold, Rules rules, global const float *demands) {
    float2 near_corner = max(box.lo, other.lo);
    float2 far_corner = min(box.hi, other.hi);
    float2 sides = fmax(far_corner - near_corner + rules.offset, 0.0f);
    if (demands) {
        float2 centre = near_corner + sides * 0.5f;
        if (sides.x < demands[0] || sides.y < demands[1] || centre.x >= demands[2] || centre.y >= demands[3]) {
            return true;
        }
    }
    if (rules.empty_collide && area_of(box, rules.offset) == 0 && area_of(other, rules.offset) == 0) {
        return true;
    }
    float common = sides.x * sides.y;
    if (common == 0) {
        return false;
    }
    if (rules.gap_separates && (box.x > other.z || box.y > other.w || other.x > box.z || other.y > box.w)) {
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
    return foreground_number(index_of(key) % groups.classes, groups.background) == group % groups.groups_per_list;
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

// Gives a list of `kept` for each group, in rank order. A box that is not finite takes up a place among the top k but is
// never kept. `demands` has a row for each list. It is optional, as are `given_limit` and `given_threshold`.
kernel void suppress_overlaps(
    LISTS(ranked), IN(float, boxes), IN(float, demands), IN(long, given_limit), IN(float, given_threshold),
    LISTS(kept), INOUT(float, kept_boxes), Rules rules, Groups groups
) {
    OPEN_LISTS(ranked); OPEN(boxes); OPEN(demands); OPEN(given_limit); OPEN(given_threshold);
    OPEN_LISTS(kept); OPEN(kept_boxes);
    local float4 tile_boxes[LARGEST_TILE];
    local uint rivals[LARGEST_TILE];
    local uint beaten;

    // The work items of one slot share its candidate's comparisons. The first of them, in lane 0, does the rest.
    int tile = min((int)get_local_size(0), LARGEST_TILE);
    int slot = get_local_id(0) % tile;
    int lane = get_local_id(0) / tile;
    int lanes = get_local_size(0) / tile;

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
        float4 box = vload4(index_of(key) / groups.indices_per_box, boxes);
        if (lane == 0) {
            tile_boxes[slot] = box;
            rivals[slot] = 0;
        }
        if (get_local_id(0) == 0) {
            beaten = 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        bool is_beaten = slot >= length || !is_finite_box(box) || !is_in_group(key, group, groups);
        for (int place = lane; place < kept_count && !is_beaten; place += lanes) {
            is_beaten = suppresses(vload4(first_kept + place, kept_boxes), box, threshold, rules, own_demands);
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
            vstore4(box, place, kept_boxes);
        }
        kept_count += popcount(verdict.staying);
        first += verdict.decided;
        threshold = verdict.threshold;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    }
    if (get_local_id(0) == 0) {
        kept_starts[group] = first_kept;
        kept_counts[group] = kept_count;
    }
}
