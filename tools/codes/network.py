"""The network in torch. `models/graphrt_models/detectors/codes.yaml` is the same, with batch norm folded."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision import ops

STRIDE, POOLED = 8, 6
ANCHOR_SIDES = (28.0, 60.0, 128.0, 272.0)
BOX_WEIGHTS = (10.0, 10.0, 5.0, 5.0)
_LARGEST_LOG_SCALE = math.log(1000 / 16)
# Name: channels in and out, kernel, stride, dilation.
_LAYERS = {
    "down2": (1, 16, 3, 2, 1),
    "down4": (16, 24, 3, 2, 1),
    "conv4": (24, 24, 3, 1, 1),
    "down8": (24, 48, 3, 2, 1),
    "conv8": (48, 48, 3, 1, 1),
    "down16": (48, 64, 3, 2, 1),
    "conv16": (64, 64, 3, 1, 1),
    "down32": (64, 64, 3, 2, 1),
    "wide32": (64, 64, 3, 1, 2),
    "wider32": (64, 64, 3, 1, 3),
    "up16": (64, 48, 3, 1, 1),
    "features": (48, 48, 3, 1, 1),
}


def decode(boxes: Tensor, deltas: Tensor) -> Tensor:
    sizes = boxes[..., 2:] - boxes[..., :2]
    centres = boxes[..., :2] + sizes / 2 + deltas[..., :2] * sizes
    halves = sizes * deltas[..., 2:].clamp(max=_LARGEST_LOG_SCALE).exp() / 2
    return torch.cat([centres - halves, centres + halves], -1)


def anchors(cells: int) -> Tensor:
    """[cells * cells * A, 4], for a square map."""
    y, x = torch.meshgrid(*[(torch.arange(cells) + 0.5) * STRIDE] * 2, indexing="ij")
    shapes = torch.tensor(ANCHOR_SIDES)[:, None] * torch.tensor([-0.5, -0.5, 0.5, 0.5])
    return (torch.stack([x, y, x, y], -1)[:, :, None] + shapes).reshape(-1, 4)


def propose(logits: Tensor, boxes: Tensor, size: int, before: int, after: int) -> Tensor:
    """Of one picture."""
    best = logits.topk(before).indices
    scores, boxes = logits[best], boxes[best].clamp(0, size)
    large = ops.remove_small_boxes(boxes, 4)
    return boxes[large][ops.nms(boxes[large], scores[large], 0.7)[:after]]


class Codes(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleDict()
        for name, (inputs, outputs, kernel, stride, dilation) in _LAYERS.items():
            convolution = nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=False)
            self.layers[name] = nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
        self.objectness = nn.Conv2d(48, len(ANCHOR_SIDES), 1)
        self.anchor_deltas = nn.Conv2d(48, 4 * len(ANCHOR_SIDES), 1)
        self.hidden = nn.Linear(48 * POOLED**2, 96)
        self.logits = nn.Linear(96, 3)
        self.box_deltas = nn.Linear(96, 4)
        for layer in (self.objectness, self.anchor_deltas, self.box_deltas):
            nn.init.normal_(layer.weight, std=0.005)
            nn.init.constant_(layer.bias, -5 if layer is self.objectness else 0)

    def first_stage(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The feature map, and for each anchor a logit and a box."""
        layers = self.layers
        for name in ("down2", "down4", "conv4", "down8", "conv8"):
            x = layers[name](x)
        middle = layers["conv16"](layers["down16"](x))
        coarse = layers["down32"](middle)
        coarse = coarse + layers["wide32"](coarse)
        coarse = coarse + layers["wider32"](coarse)
        middle = layers["up16"](middle + functional.interpolate(coarse, scale_factor=2))
        features = layers["features"](x + functional.interpolate(middle, scale_factor=2))
        logits = self.objectness(features).permute(0, 2, 3, 1).reshape(len(x), -1)
        deltas = self.anchor_deltas(features).permute(0, 2, 3, 1).reshape(len(x), -1, 4)
        return features, logits, decode(anchors(x.shape[2]), deltas)

    def second_stage(self, features: Tensor, rois: list[Tensor]) -> tuple[Tensor, Tensor]:
        """For each roi, the classes' logits and a better box."""
        pooled = ops.roi_align(features.contiguous(), rois, POOLED, 1 / STRIDE, sampling_ratio=2, aligned=True)
        hidden = self.hidden(pooled.flatten(1)).relu()
        return self.logits(hidden), decode(torch.cat(rois), self.box_deltas(hidden) / torch.tensor(BOX_WEIGHTS))

    @torch.no_grad()
    def detect(self, x: Tensor, conf: float, iou: float) -> Tensor:
        """Rows (x1, y1, x2, y2, score, class) for one square picture, [1, 1, size, size]."""
        features, logits, boxes = self.first_stage(x)
        logits, boxes = self.second_stage(features, [propose(logits[0], boxes[0], x.shape[2], 1000, 100)])
        scores = logits.softmax(1)[:, 1:]
        rows, classes = torch.nonzero(scores > conf, as_tuple=True)
        found = torch.column_stack([boxes.clamp(0, x.shape[2])[rows], scores[rows, classes], classes])
        return found[ops.nms(found[:, :4], found[:, 4], iou)]

    def folded(self) -> dict[str, Tensor]:
        """The weights as the graph file names them."""
        layers = {name: nn.utils.fuse_conv_bn_eval(block[0], block[1]) for name, block in self.eval().layers.items()}
        layers |= {name: layer for name, layer in self.named_children() if name != "layers"}
        return {
            f"{name}.{kind[0]}": value.detach().clone(memory_format=torch.contiguous_format)
            for name, layer in layers.items()
            for kind, value in layer.named_parameters()
        }

    @classmethod
    def from_folded(cls, weights: dict[str, Tensor]) -> "Codes":
        model = cls().eval()
        for block in model.layers.values():
            block[0], block[1] = nn.utils.fuse_conv_bn_eval(block[0], block[1]), nn.Identity()
        for name, layer in (
            dict(model.named_children()) | {name: block[0] for name, block in model.layers.items()}
        ).items():
            if name != "layers":
                layer.load_state_dict({"weight": weights[f"{name}.w"], "bias": weights[f"{name}.b"]})
        return model
