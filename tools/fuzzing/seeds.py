"""Small, good models of each kind: file names with their bytes, the model's file first.

Most come from the tests' sweeps, which have a case for every operator. They are imported only when needed.
"""

import io
import math
import struct
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image

from graphrt import GraphError
from graphrt.formats import zoo
from graphrt.formats.caffe.schema import Caffemodel
from graphrt.formats.openvino.attributes import NEWEST_OPSET
from graphrt.testing.stock import stock_samples

Files = dict[str, bytes]
_FLOATS = np.linspace(0.01, 0.2, 12 * 31, dtype="<f4").tobytes()

_PROTOTXT = """input: "data" input_shape { dim: 1 dim: 3 dim: 12 dim: 12 }
layer { name: "c" type: "Convolution" bottom: "data" top: "c"
  convolution_param { num_output: 8 kernel_size: 3 pad: 1 stride: 2 } }
layer { name: "r" type: "ReLU" bottom: "c" top: "c" relu_param { negative_slope: 0.1 } }
layer { name: "p" type: "Pooling" bottom: "c" top: "p" pooling_param { pool: MAX kernel_size: 3 stride: 2 } }
layer { name: "l" type: "LRN" bottom: "p" top: "l" lrn_param { local_size: 3 } }
layer { name: "s" type: "Slice" bottom: "l" top: "a" top: "b" slice_param { axis: 1 slice_point: 4 } }
layer { name: "e" type: "Eltwise" bottom: "a" bottom: "b" top: "e" eltwise_param { operation: SUM coeff: 1 coeff: 2 } }
layer { name: "t" type: "Permute" bottom: "e" top: "t" permute_param { order: 0 order: 2 order: 3 order: 1 } }
layer { name: "f" type: "Flatten" bottom: "t" top: "f" flatten_param { axis: 1 } }
layer { name: "v" type: "Reshape" bottom: "b" top: "v" reshape_param { shape { dim: 0 dim: -1 } } }
layer { name: "b" type: "PriorBox" bottom: "p" bottom: "data" top: "priors"
  prior_box_param { min_size: 4 variance: 0.1 } }
layer { name: "d" type: "DetectionOutput" bottom: "f" bottom: "v" bottom: "priors" top: "d"
  detection_output_param { num_classes: 4 code_type: CENTER_SIZE keep_top_k: 5
  nms_param { nms_threshold: 0.4 top_k: 9 } } }
"""
_CFG = """[net] width=16 height=16 channels=3 [convolutional] batch_normalize=1 filters=12 size=3 stride=2 pad=1
activation=leaky [maxpool] size=2 stride=2 [upsample] stride=2 [shortcut] from=-3 activation=linear [route] layers=-1,0
groups=2 group_id=1 [yolo] mask=0,1 anchors=2,3,4,5 classes=1 num=2 scale_x_y=1.1"""
_PORTS = '<input><port id="0"/><port id="1"/></input><output><port id="2"/></output>'
_EDGES = "".join(
    '<edge from-layer="{}" from-port="{}" to-layer="{}" to-port="{}"/>'.format(*edge)
    for edge in "0020 1021 2230 3240 3241 4250".split()
)
_IR = f"""<net version="11"><layers>
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="1,3,8,8" element_type="f32"/>
<output><port id="0"/></output></layer>
<layer id="1" name="w" type="Const" version="opset1">
<data shape="4,3,3,3" element_type="f32" offset="0" size="432"/>
<output><port id="0"/></output></layer>
<layer id="2" name="c" type="Convolution" version="opset1">
<data strides="1,1" dilations="1,1" pads_begin="1,1" pads_end="1,1" auto_pad="explicit"/>{_PORTS}</layer>
<layer id="3" name="p" type="MaxPool" version="opset1">
<data strides="2,2" kernel="2,2" pads_begin="0,0" pads_end="0,0" rounding_type="ceil"/>
<input><port id="0"/></input><output><port id="2"/></output></layer>
<layer id="4" name="j" type="Concat" version="opset1"><data axis="1"/>{_PORTS}</layer>
<layer id="5" name="y" type="Result" version="opset1"><input><port id="0"/></input></layer></layers><edges>
{_EDGES}
</edges><rt_info><model_info><labels value="cat dog"/></model_info></rt_info></net>"""


def _caffemodel(name: str, shapes: list[tuple[int, ...]]) -> bytes:
    model = Caffemodel()
    layer = model.layer.add(name=name)
    for shape in shapes:
        blob = layer.blobs.add(data=[np.linspace(0.01, 0.2, math.prod(shape), dtype="<f4").tobytes()])
        blob.shape.SetInParent()
        blob.shape.dim.extend(shape)
    return model.SerializeToString()


def _picture(suffix: str) -> Files:
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    Image.radial_gradient("L").resize((9, 7)).convert("RGB").save(
        file, Image.registered_extensions()[suffix], exif=exif
    )
    return {f"m{suffix}": file.getvalue()}


def _written(write: Callable[[Path], object], name: str) -> Files:
    """All the files that `write` makes when it is given a path of this name."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / name
        write(path)
        return {file.name: file.read_bytes() for file in (path, *path.parent.iterdir())}


def _saved(name: str) -> list[Files]:
    seeds = []
    for sample in stock_samples():
        with suppress(GraphError):  # Not every op can be written as ONNX.
            seeds.append(_written(sample.graph().save, name))
    return seeds


def _onnx() -> list[Files]:
    from fuzzing import onnx_seeds

    # The written ones are few and have the most to go wrong, so each is drawn more often.
    others = onnx_seeds.swept_files() + onnx_seeds.written_files() * 10
    return _saved("m.onnx") + [{"m.onnx": data} for data in others]


def _caffe() -> list[Files]:
    from support.caffe_cases import SWEEPS

    seeds = [{"m.prototxt": _PROTOTXT.encode(), "m.caffemodel": _caffemodel("c", [(8, 3, 3, 3), (8,)])}] * 10
    for kind, sweep in SWEEPS.items():
        case = sweep(Random(0))
        weights = _caffemodel("it", [np.shape(blob) for blob in case.blobs])
        seeds.append({"m.prototxt": case.prototxt(kind).encode(), "m.caffemodel": weights})
    return seeds


def _yolo_cfg() -> Files:
    return {"m.cfg": "\n".join(_CFG.split()).encode(), "m.weights": struct.pack("<5i", 0, 2, 5, 0, 0) + _FLOATS}


def _darknet() -> list[Files]:
    from support.darknet_cases import SWEEPS

    cases = [sweep(Random(0)) for sweep in SWEEPS.values()]
    return [_yolo_cfg(), *(_written(lambda path, case=case: case.write(path.parent), "net.cfg") for case in cases)]


def _openvino() -> list[Files]:
    from support.ir_files import write_ir
    from support.ir_sweeps import SWEEPS
    from support.ir_sweeps.draw import Draw

    seeds = [{"m.xml": _IR.encode(), "m.bin": _FLOATS[:432]}]
    for kind, sweep in SWEEPS.items():
        for opset in (4, NEWEST_OPSET):
            cases = (sweep.draw_case(Draw(f"{kind} {opset} {number}"), opset) for number in range(100))
            case = next(case for case in cases if not case.refusal)
            seeds.append(_written(partial(write_ir, layer_type=kind, version=f"opset{opset}", case=case), "m.xml"))
    return seeds


def _tflite() -> list[Files]:
    """A file for each operator, in float and quantised, from the tests' sweeps."""
    from support.tflite_files import File
    from support.tflite_sweeps import SWEEPS
    from support.tflite_sweeps.draw import Draw
    from support.tflite_sweeps.specials import SPECIALS

    seeds = []
    for name, (add_operator, dtypes) in (SWEEPS | SPECIALS).items():
        for dtype in dtypes[:2]:
            draw = Draw(name, dtype, seed=0)
            seeds.append({"m.tflite": draw.to_bytes(add_operator(draw))})
    file = File()
    x = file.input(np.ones((1, 2, 2, 1), np.float32))
    operands = [x, file.constant(np.ones((1, 3, 3, 1), np.float32)), file.constant([0.5])]
    y = file.operator("Convolution2DTransposeBias", operands, file.tensor(), custom=struct.pack("<3i", 1, 2, 2))
    networks = [files["m.tflite"] for files in _exports() if "m.tflite" in files]
    return seeds + [{"m.tflite": data} for data in (file.to_bytes(y), *networks)]


def _exports() -> list[Files]:
    from fuzzing import export_seeds

    return [*export_seeds.bare(), _yolo_cfg() | {"m.names": b"cat\n"}]


def _detectors() -> list[Files]:
    from fuzzing import export_seeds

    return [{"m.yaml": zoo.locate("codes").read_bytes().replace(b"384", b"64")}, *export_seeds.wrapped()]


_READERS: dict[str, Callable[[], list[Files]]] = {
    "yaml": lambda: _saved("m.yaml"),
    "onnx": _onnx,
    "caffe": _caffe,
    "darknet": _darknet,
    "openvino": _openvino,
    "tflite": _tflite,
}
_MAKERS = _READERS | {
    "convert": lambda: [files for kind in _READERS for files in seeds(kind)],
    "detector": _detectors,
    "export": _exports,
    "picture": lambda: list(map(_picture, (".png", ".jpg", ".tif", ".webp"))),
}
KINDS = tuple(_MAKERS)


@cache
def seeds(kind: str) -> list[Files]:
    return _MAKERS[kind]()
