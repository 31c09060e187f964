"""Trains the `codes` detector on composed pictures, on one core, and writes its weights.

Needs torch, torchvision, zxing-cpp, OpenCV, scikit-image and matplotlib. Each step's pictures follow from the seed
and the step's number, so a run that is continued from its checkpoint ends as an unbroken one does.
"""

import argparse
import math
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional
from torchvision import ops

from codes.network import ANCHOR_SIDES, STRIDE, Codes, anchors, propose
from codes.scenes import scene

WEIGHTS = Path(__file__).parents[1] / "models/graphrt_models/detectors/codes.safetensors"
# Picture size and batch. Small pictures are cheap, and large ones show codes that fill the detector's frame.
_BATCHES = (192, 12), (256, 8), (192, 12), (384, 5)
_LEARNING_RATE, _WARM_UP_STEPS = 2.5e-3, 200
# Easy scenes come first, and take this share of the learning rate's cosine.
_EASY_STEPS, _EASY_SHARE, _STEPS = 8_700, 0.54375, 20_000


def _batch(seed: int, step: int) -> tuple[Tensor, list[Tensor]]:
    (size, count), rng = _BATCHES[step % len(_BATCHES)], np.random.default_rng([seed, step])
    pictures, codes = zip(*(scene(rng, size, step >= _EASY_STEPS) for _ in range(count)))
    x = (torch.from_numpy(np.stack(pictures))[:, None] - 128.0) / 64
    return x.contiguous(memory_format=torch.channels_last), list(map(torch.from_numpy, codes))


def _assign(grid: Tensor, codes: Tensor) -> Tensor:
    """For each anchor, its code or -1: anchors of about a code's size, near its centre."""
    centres, sizes = (codes[:, :2] + codes[:, 2:4]) / 2, codes[:, 2:4] - codes[:, :2]
    offsets = ((grid[:, None, :2] + grid[:, None, 2:]) / 2 - centres).abs()
    is_near = (offsets <= (0.15 * sizes).clamp(min=0.75 * STRIDE)).all(-1)
    side = sizes.prod(1).sqrt().clamp(ANCHOR_SIDES[0], ANCHOR_SIDES[-1])
    is_alike = ((grid[:, 2] - grid[:, 0])[:, None] / side).log().abs() < 0.5
    return torch.cat([torch.full((len(grid), 1), 0.5), is_near & is_alike], 1).argmax(1) - 1


def _first_stage_loss(logits: Tensor, boxes: Tensor, codes: list[Tensor], grid: Tensor) -> Tensor:
    """Each code weighs the same, however many anchors it has."""
    quality, weights, box_loss = torch.zeros_like(logits), torch.full_like(logits, 0.1), logits.new_zeros(())
    for image, truth in enumerate(codes):
        owners = _assign(grid, truth)
        chosen = torch.nonzero(owners >= 0)[:, 0]
        predicted, wanted = boxes[image, chosen], truth[owners[chosen], :4]
        weights[image, chosen] = shares = 1 / torch.bincount(owners[chosen])[owners[chosen]]
        losses = ops.generalized_box_iou_loss(predicted, wanted)
        quality[image, chosen] = (1 - losses.detach()).clamp(min=0.3)
        box_loss = box_loss + (losses * shares).sum()
    focus = torch.where(quality > 0, 1, logits.detach().sigmoid() ** 2)
    score_loss = functional.binary_cross_entropy_with_logits(logits, quality, weights * focus, reduction="sum")
    return (score_loss + 2 * box_loss) / max(4, sum(map(len, codes)))


def _second_stage_loss(model: Codes, features: Tensor, proposals: list[Tensor], codes: list[Tensor]) -> Tensor:
    rois, targets, overlaps = [], [], []
    for proposed, truth in zip(proposals, codes):
        shaken = truth[:, :4].repeat(3, 1)
        shaken += (shaken[:, 2:] - shaken[:, :2]).repeat(1, 2) * (torch.randn_like(shaken) * 0.13).clamp(-0.4, 0.4)
        rois.append(torch.cat([proposed, shaken]))
        candidates = torch.cat([torch.tensor([[-2.0, -2, -1, -1, 0]]), truth])
        overlap, nearest = ops.box_iou(rois[-1], candidates[:, :4]).max(1)
        targets.append(candidates[nearest])
        overlaps.append(overlap)
    (logits, boxes), target, overlap = model.second_stage(features, rois), torch.cat(targets), torch.cat(overlaps)
    # Soft labels make the score rank the boxes of one code by their fit.
    belief = ((overlap - 0.4) / 0.35).clamp(0, 1)[:, None]
    labels = belief * functional.one_hot(target[:, 4].long(), 3) + (1 - belief) * torch.tensor([1.0, 0, 0])
    near = overlap > 0.4
    box_loss = ops.generalized_box_iou_loss(boxes[near], target[near, :4], "sum") / near.sum().clamp(min=1)
    return 2 * functional.cross_entropy(logits, labels) + 2 * box_loss


def _losses(model: Codes, x: Tensor, codes: list[Tensor]) -> Tensor:
    features, logits, boxes = model.first_stage(x)
    proposals = [propose(*picture, x.shape[2], 300, 14) for picture in zip(logits.detach(), boxes.detach())]
    first = _first_stage_loss(logits, boxes, codes, anchors(features.shape[2]))
    return torch.stack([first, _second_stage_loss(model, features, proposals, codes)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="continued from, if it exists")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(0)
    torch.manual_seed(arguments.seed)
    model, first = Codes().to(memory_format=torch.channels_last), 0
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.03, fused=True)
    if arguments.checkpoint.exists():
        saved = torch.load(arguments.checkpoint, weights_only=True)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        first = saved["steps"]
    recent, started = [], time.process_time()
    for step in range(first, _STEPS):
        torch.manual_seed(arguments.seed * _STEPS + step)
        decay = (1 + math.cos(math.pi * np.interp(step, (0, _EASY_STEPS, _STEPS), (0, _EASY_SHARE, 1)))) / 2
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(1, (step + 1) / _WARM_UP_STEPS) * decay
        losses = _losses(model, *_batch(arguments.seed, step))
        optimizer.zero_grad()
        losses.sum().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
        recent.append(losses.tolist())
        if len(recent) == 100:
            seconds = time.process_time() - started
            print(f"step {step + 1}: losses {np.mean(recent, axis=0).round(3)}, {seconds:.0f} s", flush=True)
            partial, recent = arguments.checkpoint.with_suffix(".partial"), []
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "steps": step + 1}, partial)
            partial.replace(arguments.checkpoint)
    save_file(model.folded(), arguments.output)


if __name__ == "__main__":
    main()
