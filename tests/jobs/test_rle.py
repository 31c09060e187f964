"""Masks as COCO's RLE, against the scoring library's own coder."""

import numpy as np
import pytest
from faster_coco_eval import mask as coco

from graphrt.detect.mask_parts import occupied_part
from graphrt.jobs import rle
from support.masks import MASKS


def encode(mask):
    return rle.encode_part(occupied_part(mask), *mask.shape)


@pytest.mark.parametrize("name", MASKS)
def test_the_text_is_cocos(name):
    mask = MASKS[name]
    expected = coco.encode(np.asfortranarray(mask, np.uint8))
    encoded = encode(mask)
    assert encoded == {"size": list(mask.shape), "counts": expected["counts"].decode()}
    assert rle.area(encoded) == mask.sum()


@pytest.mark.parametrize("name", MASKS)
def test_the_occupied_columns_come_back(name):
    mask = MASKS[name]
    columns, left = rle.decode_columns(encode(mask))
    np.testing.assert_array_equal(columns, mask[:, left : left + columns.shape[1]])
    assert columns.sum() == mask.sum()


def test_long_runs_take_many_digits():
    mask = np.zeros((3000, 6000), bool)
    mask[5, 1] = mask[2999, 5998] = mask[7, 5999] = True
    encoded = encode(mask)
    assert encoded["counts"] == coco.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    assert rle.run_lengths(encoded).tolist() == [3005, 1, 17_993_993, 1, 7, 1, 2992]
