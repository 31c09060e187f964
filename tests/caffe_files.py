"""Writes Caffe networks with random weights, and runs them in OpenCV."""

import cv2
import numpy as np

from graphrt.formats.caffe.schema import Caffemodel


def write_caffemodel(path, blobs):
    net = Caffemodel()
    for name, arrays in blobs.items():
        layer = net.layer.add(name=name)
        for array in arrays:
            blob = layer.blobs.add(data=[np.float32(array).tobytes()])
            blob.shape.SetInParent()
            blob.shape.dim.extend(np.shape(array))
    path.write_bytes(net.SerializeToString())


def run_opencv(prototxt, inputs, output=""):
    net = cv2.dnn.readNet(str(prototxt), str(prototxt.with_suffix(".caffemodel")))
    net.enableWinograd(False)
    net.enableFusion(False)
    for name, array in inputs.items():
        net.setInput(array, name)
    return net.forward(output)
