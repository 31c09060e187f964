"""The stages that all nodes which choose among boxes share. `lists.cl` explains the lists that they work on.

A node's own kernel appends its candidates to open lists. These are sorted and suppressed, the rows are counted, and
another kernel of the node's writes them.
"""

import math
from typing import NamedTuple

import numpy as np

from graphrt import BackendError, Node
from graphrt.backend import Context
from graphrt.backend.params.suppression import UNLIMITED, NmsRules, Selection
from graphrt_opencl.detection.stages import Operand, StagedFunction
from graphrt_opencl.function import SUMMING_GROUP, Reserved
from graphrt_opencl.programs import Kernel
from graphrt_opencl.structs import as_struct, struct

_OPEN = Kernel("ranking.cl", "open_lists")
_MERGE = Kernel("ranking.cl", "merge_runs")
_JOIN = Kernel("ranking.cl", "join_lists")
_ADD_UP = Kernel("ranking.cl", "add_up_counts")
_SUPPRESS = Kernel("suppression.cl", "suppress_overlaps")

_MOST_VALUES = 2**29
"""Of an input, and of a set of lists. It leaves an `int` room for the sum of a place and the length of a run."""
_RUNS_PER_MERGE = 8
"""More would save launches, but each key is looked for in each run."""
_BUSY_ITEMS = 2**14
"""Enough work items to fill a GPU. Lists with more keys than this in all give each item several."""
_TILE = 32
"""`LARGEST_TILE` of `suppression.cl`."""
_GPU_ITEMS_PER_CANDIDATE = 4
"""On a CPU they would run in turn, and could not stop as soon as one of them finds the candidate beaten."""


class Lists(NamedTuple):
    keys: Reserved
    starts: Reserved
    counts: Reserved
    longest: int
    """No list has more keys that matter. After a sort with a limit, its count may say more."""

    @property
    def number(self) -> int:
        return self.counts.shape[0]

    @property
    def operands(self) -> tuple[Reserved, Reserved, Reserved]:
        """For a kernel's `LISTS`."""
        return self.keys, self.starts, self.counts


class Boxes(NamedTuple):
    """Where the candidate with an index finds its box."""

    corners: Operand
    indices_per_box: int = 1


class ClassGroups(NamedTuple):
    """Divides each list into a group for each class but the background."""

    per_list: int = 1
    classes: int = 1
    background: int = -1


_WHOLE_LISTS = ClassGroups()


def refuse_too_many(node: Node) -> str | None:
    if any(math.prod(tensor.room) > _MOST_VALUES for tensor in node.operands):
        return f"takes inputs of at most {_MOST_VALUES} values"
    return None


def foreground_classes(selection: Selection) -> int:
    """At least 1, so that each image has a list, if only an empty one."""
    return max(selection.classes - (selection.background >= 0), 1)


class SelectingFunction(StagedFunction):
    """Each method adds stages, and reserves the scratch for what they give."""

    kernel = _SUPPRESS.name

    def __init__(self, node: Node, context: Context) -> None:
        super().__init__(node, context)
        if reason := refuse_too_many(node):  # Sizes may have been unknown when the node was accepted.
            raise BackendError(f"backend {context.backend!r} {reason}")
        self.images = node.outputs[-1].sizes[0]

    def for_each(self, kernel: Kernel, count: int, *operands: Operand) -> None:
        """Work item 0 runs even if `count` is 0, so that it can report on bad data."""
        self.add_stage(kernel, [max(count, 1)], [self.group_size()], *operands)

    def for_each_key(self, kernel: Kernel, lists: Lists, *operands: Operand) -> None:
        """For a kernel that takes the lists first, and goes through one of them with `FOR_EACH_PLACE`."""
        per_list = min(lists.longest, 1 + _BUSY_ITEMS // max(lists.number, 1))
        self.add_stage(kernel, [per_list, lists.number], [self.group_size(), 1], *lists.operands, *operands)

    def open_lists(
        self, lists_per_image: int, rows: int, places_per_row: int = 1, first_rows: Reserved | None = None
    ) -> Lists:
        """Empty lists. An image has `rows` rows, unless `first_rows` says where each starts among `rows` in all."""
        all_rows = rows if first_rows else rows * self.images
        number = self.images * lists_per_image
        lists = self._reserve_lists(number, all_rows * lists_per_image * places_per_row, rows * places_per_row)
        sizes = self.images, rows, lists_per_image, places_per_row
        self.for_each(_OPEN, number, *lists.operands, first_rows, *sizes)
        return lists

    def open_one_list(self, places: int) -> Lists:
        """An empty list for the whole batch."""
        lists = self._reserve_lists(1, places, places)
        self.for_each(_OPEN, 1, *lists.operands, None, 1, places, 1, 1)
        return lists

    def sort(self, lists: Lists, limit: int = UNLIMITED, classes: int = 1) -> Lists:
        """The best `limit` keys of each list in rank order; with `classes`, by class first."""
        most = lists.longest
        limit = min(limit, most)
        spare = self.reserve(np.uint64, *lists.keys.shape)
        run = 1
        while run < most:
            merged_run = min(run * _RUNS_PER_MERGE, _MOST_VALUES)
            self.for_each_key(_MERGE, lists, spare, run, merged_run, most, limit, classes)
            lists, spare = lists._replace(keys=spare), lists.keys
            run = merged_run
        return lists._replace(longest=limit)

    def suppress(
        self,
        ranked: Lists,
        boxes: Boxes,
        rules: NmsRules,
        limit: int,
        groups: ClassGroups = _WHOLE_LISTS,
        *,
        demands: Operand = None,
        given_limit: Operand = None,
        given_threshold: Operand = None,
    ) -> Lists:
        """For each group, a list of the first `limit` candidates that stay. `suppression.cl` explains the options."""
        number = ranked.number * groups.per_list
        room = min(limit, ranked.longest)
        kept = self._reserve_lists(number, number * room, room)
        kept_boxes = self.reserve(np.float32, number * room, 4)
        kernel_groups = struct(
            top_k=ranked.longest,
            room=room,
            indices_per_box=boxes.indices_per_box,
            groups_per_list=groups.per_list,
            classes=groups.classes,
            background=groups.background,
        )
        inputs = *ranked.operands, boxes.corners, demands, given_limit, given_threshold
        outputs = *kept.operands, kept_boxes
        size = self.group_size(_TILE if self.device.is_cpu else _TILE * _GPU_ITEMS_PER_CANDIDATE)
        self.add_stage(_SUPPRESS, [size, number], [size, 1], *inputs, *outputs, as_struct(rules), kernel_groups)
        return kept

    def choose_detections(self, selection: Selection, candidates: Lists, boxes: Boxes, rows: int) -> Lists:
        """A list for each image, in the order of its output. An image has at most `rows` rows of input.

        `candidates` has a list for each image if the selection has `one_top_k`, and else for each foreground class.
        """
        groups_per_image = 1 if selection.one_group else foreground_classes(selection)
        groups = _WHOLE_LISTS
        if selection.one_top_k:
            groups = ClassGroups(groups_per_image, selection.classes, selection.background)
        limit = selection.keep_top_k if selection.one_group else min(selection.keep_top_k, rows)

        ranked = self.sort(candidates, selection.top_k)
        chosen = self.suppress(ranked, boxes, selection.nms, limit, groups)
        if groups_per_image > 1:
            joined = self.open_lists(1, chosen.longest, groups_per_image)
            self.for_each_key(_JOIN, chosen, *joined.operands, groups_per_image)
            chosen = self.sort(joined, selection.keep_top_k)
        if selection.sort_by_class and foreground_classes(selection) > 1:
            chosen = self.sort(chosen, classes=selection.classes)
        return chosen

    def find_first_rows(self, row_counts: Operand) -> Reserved:
        """Where each image's rows start, and then how many there are, which is huge if a count is negative."""
        first_rows = self.reserve(np.uint32, self.images + 1)
        no_limit = np.uint32(np.iinfo(np.uint32).max)
        self._add_up(row_counts, first_rows, None, None, self.images, 1, no_limit)
        return first_rows

    def write_rows(self, kernel: Kernel, chosen: Lists, *operands: Operand) -> None:
        """Counts the rows, for the report and the last output. `kernel` gets the lists and each one's first row."""
        first_rows = self.reserve(np.uint32, chosen.number + 1)
        lists_per_image = chosen.number // max(self.images, 1)
        counts = self.node.outputs[-1]
        self._add_up(chosen.counts, first_rows, self.report, counts, self.images, lists_per_image, chosen.longest)
        self.for_each_key(kernel, chosen, first_rows, *operands)

    def _add_up(self, *operands: Operand) -> None:
        group = [self.group_size(SUMMING_GROUP)]
        self.add_stage(_ADD_UP, group, group, *operands)

    def _reserve_lists(self, number: int, places: int, longest: int) -> Lists:
        if max(number, places) > _MOST_VALUES:
            raise BackendError(f"it needs room for more than {_MOST_VALUES} candidates; lower its limits on them")
        keys = self.reserve(np.uint64, places)
        return Lists(keys, self.reserve(np.int32, number), self.reserve(np.int32, number), longest)
