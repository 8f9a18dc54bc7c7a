import numpy as np
import skimage.data

import convloom
from convloom.datasets import read_dataset
from convloom.evaluation import energies, sqnr_db
from convloom.network.importer import import_model
from convloom.planner.quantization import quantize

CATS, ESPRESSO = range(281, 286), 967  # ImageNet's classes


def test_the_prepared_model_knows_a_cat_and_a_coffee_from_nv12_frames(resnet18_project):
    project = convloom.load(resnet18_project)
    settings = project.settings
    model = import_model(settings.model, settings.input, None)

    def read(source):
        return read_dataset(source, model.graph.input, settings.input)

    quantized = quantize(model, read(project.calibration).spread(10).samples, settings)
    photos = np.concatenate(
        [read(photo).samples for photo in (skimage.data.chelsea(), skimage.data.coffee())]
    )
    exact = quantized.run_float(photos)["logits"]
    found = quantized.decode(quantized.graph.run(quantized.encode(photos)))["logits"]
    for cat, coffee in (exact.argmax(axis=1), found.argmax(axis=1)):
        assert cat in CATS
        assert coffee == ESPRESSO
    assert sqnr_db(*energies(exact, found)) > 28
