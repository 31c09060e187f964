"""Measures what `graphrt quantize` keeps, on photos that it was not given, and what onnxruntime's quantiser does.

The photos are dealt into three parts. Each part is scored with a model that was made from the other two.
"""

import argparse
import json
import logging
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import graphrt
from graphrt.detect.saving import write_detector
from graphrt.detect.sources import Frame, Source
from graphrt.detect.yaml_description import describe
from graphrt.formats import zoo
from graphrt.formats.yaml_reader import GraphFile
from graphrt.jobs.contents import contents_of
from graphrt.jobs.evaluation import Evaluation
from graphrt.jobs.records import as_record
from graphrt.passes.cut import cut, with_shapes

_PARTS = 3
_AP_THRESHOLD = 0.001
_COCO_MODELS = ["yolox_nano", "picodet_xs_320", "yolo_fastest_1_1"]
_CALIBRATIONS = {
    "MinMax": ("MinMax", {}),
    "99.999%": ("Percentile", {"CalibPercentile": 99.999}),
    "99.99%": ("Percentile", {"CalibPercentile": 99.99}),
    "99.9%": ("Percentile", {"CalibPercentile": 99.9}),
    "99.5%": ("Percentile", {"CalibPercentile": 99.5}),
    "Entropy": ("Entropy", {}),
}

Made = Iterator[tuple[str, graphrt.Detector, float]]
"""For each way to quantise: its name, the detector, and its size as a share of the float one's."""
Maker = Callable[[list[Path], Path], Made]


def _rotated(photos: list[Path], make: Maker) -> dict[str, tuple[list[graphrt.Detections], float]]:
    """For each way, the detections in the photos' order, and the largest size."""
    found: dict[str, dict[Path, graphrt.Detections]] = defaultdict(dict)
    sizes: dict[str, float] = defaultdict(float)
    for part in range(_PARTS):
        scored = photos[part::_PARTS]
        with tempfile.TemporaryDirectory() as folder:
            for way, detector, size in make([photo for photo in photos if photo not in scored], Path(folder)):
                found[way] |= {photo: detector(photo) for photo in scored}
                sizes[way] = max(sizes[way], size)
    return {way: ([found[way][photo] for photo in photos], sizes[way]) for way in found}


def _ours(model: str | Path, weights: Path | None, conf: float | None = None) -> Maker:
    def make(photos: list[Path], folder: Path) -> Made:
        result = graphrt.quantize(model, photos, folder / "small.yaml", weights=weights)
        put_back = sum("agreement" in reason for reason in result.float_layers.values())
        print(f"  agreement {result.agreement:.3f}, with {put_back} layer(s) put back", flush=True)
        yield "graphrt", graphrt.Detector(folder / "small.yaml", conf=conf), result.size[1] / result.size[0]

    return make


def _onnxruntimes(name: str, weights: Path) -> Maker:
    """It quantises and runs the network. The picture's preparation and the head are ours."""
    import onnx
    import onnxruntime
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        def __init__(self, batches: list[dict[str, np.ndarray]]) -> None:
            self._batches = iter(batches)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self._batches, None)

    detector = graphrt.Detector(name, weights)
    file = GraphFile(zoo.locate(name), weights, for_pictures=True)
    description = describe(file, None, has_backbone=False)
    head = next(node for node in file.graph.nodes if node.name == "decode")
    ends = [file.graph.tensor_names[tensor] for tensor in head.operands]

    def opened(path: Path, tail: Path) -> graphrt.Detector:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.x64quantprecision", "1")  # Or its sums saturate on AVX2.
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        (picture,) = session.get_inputs()
        return graphrt.Detector(tail, conf=_AP_THRESHOLD, backbone=lambda x: session.run(ends, {picture.name: x}))

    def make(photos: list[Path], folder: Path) -> Made:
        batches = [detector.prepare(photo) for photo in photos]
        network, small, tail = (folder / name for name in ("float.onnx", "small.onnx", "tail.yaml"))
        with_shapes(cut(file.graph, outputs=ends), {key: x.shape for key, x in batches[0].items()}).save(network)
        quantization.quant_pre_process(network, network, skip_symbolic_shape=True)
        write_detector(file, replace(description, graph=cut(file.graph, inputs=ends)), tail)
        convolutions = [node for node in onnx.load(network).graph.node if node.op_type == "Conv"]
        grouped = [node.name for node in convolutions if any(a.name == "group" and a.i > 1 for a in node.attribute)]
        scopes = {
            "all nodes": {},
            "Conv only": {"op_types_to_quantize": ["Conv"]},
            "dense Conv only": {"op_types_to_quantize": ["Conv"], "nodes_to_exclude": grouped},
        }
        for calibration, (method, extra_options) in _CALIBRATIONS.items():
            for scope, choice in scopes.items():
                quantization.quantize_static(
                    network,
                    small,
                    Reader(batches),
                    per_channel=True,
                    activation_type=quantization.QuantType.QUInt8,
                    calibrate_method=quantization.CalibrationMethod[method],
                    calibration_cache_path=folder / f"{calibration}.json",
                    extra_options=extra_options,
                    **choice,
                )
                size = small.stat().st_size / network.stat().st_size
                yield f"onnxruntime, {calibration}, {scope}", opened(small, tail), size

    return make


def _check_ap(name: str, shared: Path, is_peer: bool) -> None:
    print(name)
    weights = shared / "models"
    detector = graphrt.Detector(name, weights, conf=_AP_THRESHOLD)
    coco = shared / "pictures/coco"
    evaluation = Evaluation(coco / "instances.json", coco / "photos", contents_of(detector))
    photos = sorted(Path(source.path) for source in evaluation.sources)
    ways = {"float": ([detector(photo) for photo in photos], 1.0)}
    ways |= _rotated(photos, _onnxruntimes(name, weights) if is_peer else _ours(name, weights, _AP_THRESHOLD))
    for way, (found, size) in ways.items():
        records = [as_record(Frame(Source(str(each.source)), b""), each, with_masks=False) for each in found]
        ap = evaluation.score(list(evaluation.results(records)), "bbox")["AP"]
        print(f"  {way}: AP {100 * (ap or 0):.1f}, size {size:.3f}", flush=True)


def _overlaps(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    common = (np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])).clip(0).prod(axis=1)
    return common / ((box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) - common).clip(1e-9)


def _check_codes(shared: Path) -> None:
    print("codes")
    folder = shared / "pictures/codes"
    entries = json.loads((folder / "boxes.json").read_text())["pictures"]
    photos = [folder / entry["file"] for entry in entries]
    ways = {"float": (graphrt.Detector("codes").batch(photos), 1.0)} | _rotated(photos, _ours("codes", None))
    for way, (found, size) in ways.items():
        pairs = [(np.array(code["box"]), each) for entry, each in zip(entries, found) for code in entry["codes"]]
        hits = sum(bool((_overlaps(box, each.xyxy) > 0.5).any()) for box, each in pairs)
        print(f"  {way}: {hits} of {len(pairs)} codes, {sum(map(len, found)) - hits} stray boxes, size {size:.3f}")


def _check_kept(model: str | Path, weights: Path | None, photos: list[Path]) -> None:
    """There are no labels, so the float model's detections stand for them."""
    print(model)
    found, size = _rotated(photos, _ours(model, weights))["graphrt"]
    expected = graphrt.Detector(model, weights).batch(photos)
    boxes = []
    masks = []
    for these, those in zip(expected, found):
        for one in these:
            overlaps = _overlaps(one.xyxy[0], those.xyxy) * (those.class_id == one.class_id[0])
            if overlaps.max(initial=0) > 0.5:
                boxes.append(overlaps.max())
                other = those[int(overlaps.argmax())]
                if one.mask is not None:
                    masks.append((one.mask & other.mask).sum() / max(1, (one.mask | other.mask).sum()))
    counts = f"{len(boxes)} of {sum(map(len, expected))} detections kept, {sum(map(len, found))} in all"
    of_masks = f", mask IoU {np.mean(masks):.3f}" if masks else ""
    print(f"  graphrt: {counts}, box IoU {np.mean(boxes):.3f}{of_masks}, size {size:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path(__file__).parents[2] / "shared")
    parser.add_argument("--peer", action="store_true", help="the AP of onnxruntime's quantiser, which takes long")
    checks = [*_COCO_MODELS, "codes", "faces", "masks"]
    parser.add_argument("--only", nargs="+", choices=checks, default=checks)
    arguments = parser.parse_args()
    logging.getLogger().setLevel(logging.ERROR)
    shared = arguments.shared
    photos = sorted((shared / "pictures/coco/photos").iterdir())
    for name in arguments.only:
        if name in _COCO_MODELS:
            _check_ap(name, shared, arguments.peer)
        elif name == "codes":
            _check_codes(shared)
        elif name == "faces":
            _check_kept("ultraface_rfb_320", shared / "models", photos)
            _check_kept("yunet_n_dynamic", shared / "models", photos)
        else:
            _check_kept(shared / "exports/segment/model.onnx", None, photos)
            _check_kept(next((shared / "published/yolo11n_seg_tflite").glob("*.tflite")), None, photos)


if __name__ == "__main__":
    main()
