"""Exports torchvision's Faster R-CNN and SSDlite with random weights, and compares graphrt with onnxruntime on them.

Exporting needs torch, torchvision and onnx; comparing needs only onnxruntime. A model that is already in the folder
is not exported again, so the two can be done in different environments.
"""

import argparse
import os
from pathlib import Path

import numpy as np

SIZE = 320
MODELS = ("fasterrcnn_mobilenet_v3_large_320_fpn", "fasterrcnn_resnet50_fpn", "ssdlite320_mobilenet_v3_large")


def pictures() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    blocks = rng.random((3, 10, 10), np.float32).repeat(SIZE // 10, axis=1).repeat(SIZE // 10, axis=2)
    return {"busy": blocks * 0.8 + rng.random(blocks.shape, np.float32) * 0.2, "blank": np.full_like(blocks, 0.45)}


def export(name: str, path: Path) -> None:
    import torch
    import torchvision

    torch.manual_seed(0)
    sizes = {} if name.startswith("ssd") else {"min_size": SIZE, "max_size": SIZE}
    model = getattr(torchvision.models.detection, name)(weights=None, weights_backbone=None, num_classes=5, **sizes)
    busy, blank = (torch.from_numpy(picture) for picture in pictures().values())
    # Fresh statistics would let the signal die out, and every score would tie.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.backbone.train()(model.transform.eval()([busy, busy.flip(1), busy.flip(2), blank])[0].tensors)
        model.eval()
        head = model if name.startswith("ssd") else model.roi_heads
        head.score_thresh = 0.0
        # A threshold just above the blank picture's best leaves it with no detections.
        best = [float(model([picture])[0]["scores"].max()) for picture in (busy, blank)]
        head.score_thresh = min(best) + 0.1 * abs(best[0] - best[1])
    example = busy if best[0] > best[1] else blank
    names = {"input_names": ["image"], "output_names": list(model([example])[0])}
    torch.onnx.export(model, ([example],), str(path), opset_version=17, dynamo=False, **names)


def compare(path: Path) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    import graphrt

    onnxruntime.set_default_logger_severity(3)
    session, graph = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]), graphrt.load(path)
    for backend in ("numba", "numpy"):
        model, counts = graphrt.compile(graph, backend), []
        for picture in pictures().values():
            outputs = model.run({"image": picture})
            expected = dict(zip(outputs, session.run(list(outputs), {"image": picture})))
            np.testing.assert_allclose(outputs["scores"], expected["scores"], atol=1e-4, strict=True)
            # Scores that agree to six places may come in either order, so rows are matched.
            ours, theirs = (np.column_stack([r["boxes"], r["labels"], 100 * r["scores"]]) for r in (outputs, expected))
            distances = np.abs(ours[:, None] - theirs).max(axis=2)
            np.testing.assert_array_less(distances.min(axis=0, initial=np.inf), 0.05)
            counts.append(len(outputs["boxes"]))
        if min(counts) != 0 or max(counts) == 0:
            raise SystemExit(f"{path.stem}: {counts} detections; expected some in one picture and none in the other")
        print(f"{path.stem} on {backend}: equal, with {counts[0]} and {counts[1]} detections", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the ONNX files are kept")
    parser.add_argument("--export-only", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in MODELS:
        path = arguments.folder / f"{name}.onnx"
        if not path.exists():
            export(name, path)
        if not arguments.export_only:
            compare(path)


if __name__ == "__main__":
    main()
