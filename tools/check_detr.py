"""Compares `detr_resnet50` with the transformers library, and times it beside PyTorch and onnxruntime.

Needs torch, transformers, timm, onnx and onnxruntime. `--record` writes the test suite's small reference instead.
"""

import argparse
import json
import os
import tempfile
from functools import partial
from pathlib import Path

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

import numpy as np
import onnxruntime
import torch
import transformers
from PIL import Image
from safetensors.numpy import load_file, save_file

import graphrt
from bench.timing import interleaved, print_header, print_row
from seeded_weights import seeded_weights

_REPOSITORY = "facebook/detr-resnet-50"
_OUTPUTS = ["logits", "pred_boxes"]


def _record(path: Path) -> None:
    sizes = {"d_model": 32, "num_queries": 7, "num_labels": 3, "encoder_layers": 2, "decoder_layers": 2}
    sizes |= {"encoder_ffn_dim": 48, "decoder_ffn_dim": 40, "encoder_attention_heads": 4, "decoder_attention_heads": 2}
    backbone = transformers.TimmBackboneConfig(backbone="resnet26", out_indices=[1, 2, 3, 4])
    with tempfile.TemporaryDirectory() as folder:
        transformers.DetrForObjectDetection(transformers.DetrConfig(backbone_config=backbone, **sizes)).save_pretrained(
            folder
        )
        file = Path(folder) / "model.safetensors"
        shapes = {name: array.shape for name, array in load_file(file).items()}
        save_file(seeded_weights(shapes), file, {"format": "pt"})
        model = transformers.DetrForObjectDetection.from_pretrained(folder).eval()
    outputs = model(torch.from_numpy(seeded_weights({"x": (2, 3, 100, 135)})["x"] * 200))
    description = json.dumps({"config": sizes, "shapes": shapes, "transformers": transformers.__version__})
    np.savez_compressed(path, description=description, **{name: outputs[name].numpy() for name in _OUTPUTS})


def _compare(model: torch.nn.Module, picture: Path) -> np.ndarray:
    processor, image = transformers.AutoImageProcessor.from_pretrained(_REPOSITORY), Image.open(picture).convert("RGB")
    x = processor(image, return_tensors="pt")["pixel_values"]
    theirs, ours = (
        model(x),
        graphrt.compile(graphrt.load("detr_resnet50"), fallback=False).run({"pixel_values": x.numpy()}),
    )
    for name in _OUTPUTS:
        print(f"{picture.name}: {name} differ by at most {np.abs(ours[name] - theirs[name].numpy()).max():.1e}")
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=1e-2)
    (expected,) = processor.post_process_object_detection(theirs, 0.9, [image.size[::-1]])
    found, order = graphrt.Detector("detr_resnet50")(image), expected["scores"].argsort(descending=True)
    assert found.class_id.tolist() == expected["labels"][order].tolist()
    np.testing.assert_allclose(found.xyxy, expected["boxes"][order].numpy().clip(0, image.size * 2), atol=1)
    return x.numpy()


def _time(model: torch.nn.Module, x: np.ndarray, rounds: int) -> None:
    print_header("model", "threads")
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(model, (torch.from_numpy(x),), f"{folder}/detr.onnx", input_names=["x"], dynamo=False)
        model = model.to(memory_format=torch.channels_last)
        for threads in (1, 2):
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = threads, 3
            session = onnxruntime.InferenceSession(f"{folder}/detr.onnx", options, ["CPUExecutionProvider"])
            torch.set_num_threads(threads)
            runners = {
                "graphrt": partial(
                    graphrt.compile(graphrt.load("detr_resnet50"), threads=threads).run, {"pixel_values": x}
                ),
                "onnxruntime": partial(session.run, None, {"x": x}),
                "PyTorch": partial(model, torch.from_numpy(x).contiguous(memory_format=torch.channels_last)),
            }
            np.testing.assert_allclose(runners["graphrt"]()["logits"], runners["onnxruntime"]()[0], atol=1e-2)
            print_row([f"detr_resnet50, {x.shape[2]} x {x.shape[3]}", threads], interleaved(runners, rounds))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="*", type=Path)
    parser.add_argument("--rounds", type=int, default=5, help="of timing, on the last picture; 0 for none")
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    if arguments.record:
        _record(Path(__file__).parents[1] / "tests/data/small_detr.npz")
    if arguments.pictures:
        model = transformers.DetrForObjectDetection.from_pretrained(_REPOSITORY).eval()
        *_, x = (_compare(model, picture) for picture in arguments.pictures)
        if arguments.rounds:
            _time(model, x, arguments.rounds)


if __name__ == "__main__":
    main()
