"""hls4ml on ResNet-8, from the Keras file to scored pictures. It runs in hls4ml's own environment.

python hls4ml_resnet8.py MODEL.h5 PICTURES.npz FOLDER

For each count on its standard input it simulates that many pictures, and prints a line of JSON.
With its defaults hls4ml scores as chance does on this model, so it gets the three
changes that it needs: precision for each layer, inputs within the range of its types, and no Softmax.
"""

import json
import os
import sys
import time

os.environ["KERAS_BACKEND"] = "torch"

import hls4ml
import keras
import numpy as np

INPUT_SCALE = 256


def main(model_file: str, pictures: str, folder: str) -> None:
    results = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # hls4ml prints as it goes
    model = keras.models.load_model(model_file, compile=False)
    first = next(layer for layer in model.layers if isinstance(layer, keras.layers.Conv2D))
    kernel, bias = first.get_weights()
    first.set_weights([kernel * INPUT_SCALE, bias])

    config = hls4ml.utils.config_from_keras_model(model, granularity="name", backend="Vitis")
    config["Model"]["Strategy"] = "Resource"
    for name, layer in config["LayerName"].items():
        if "softmax" in name:
            layer["Skip"] = True
    design = hls4ml.converters.convert_from_keras_model(
        model, hls_config=config, backend="Vitis", io_type="io_stream", output_dir=folder
    )
    design.compile()

    data = np.load(pictures)
    inputs = data["images"].astype(np.float32) / INPUT_SCALE
    for count in map(int, sys.stdin):
        start = time.process_time()
        scores = design.predict(inputs[:count])
        rate = count / (time.process_time() - start)
        top1 = float((scores.argmax(axis=1) == data["labels"][:count]).mean())
        result = {"version": hls4ml.__version__, "frames_per_second": rate, "top1": top1}
        result["seconds"] = sum(os.times()[:4])  # of all its work so far
        print(json.dumps(result), file=results, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
