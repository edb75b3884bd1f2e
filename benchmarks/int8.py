"""int8 against float on ImageNet's ResNet-18, whose weights come from Hugging Face."""

import statistics
import subprocess
import sys
import time
from importlib import resources
from pathlib import Path

import numpy as np
from PIL import Image

import hornbill
from benchmarks.common import FOLDER, heading, ratio, row

PORT = Path(__file__).parents[1] / "scripts" / "port_resnet18.py"
# The colour photographs that scikit-image installs with itself.
PHOTOS = ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"]


def write_crops(folder, count=400):
    """Square crops of 60% to 100% of each photo's shorter side, every other one mirrored."""
    folder.mkdir(parents=True, exist_ok=True)
    photos = [Image.open(resources.files("skimage") / "data" / name) for name in PHOTOS]
    random = np.random.default_rng(0)
    for number in range(count):
        photo = photos[number % len(photos)]
        side = int(min(photo.size) * random.uniform(0.6, 1))
        left, top = (random.integers(size - side + 1) for size in photo.size)
        crop = photo.convert("RGB").resize((224, 224), box=(left, top, left + side, top + side))
        if number % 2:
            crop = crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        crop.save(folder / f"{number}.jpg", quality=95)
    return folder


def milliseconds(model, x, calls=10):
    start = time.process_time()
    for _ in range(calls):
        model.predict(x)
    return (time.process_time() - start) / calls * 1e3


def main():
    path = FOLDER / "resnet18.keras"
    if not path.exists():
        subprocess.run([sys.executable, PORT, FOLDER], check=True)
    int8 = {"precision": "int8", "samples": write_crops(FOLDER / "crops"), "image_scale": "torch"}
    models = [hornbill.load(path), hornbill.load(path, **int8)]
    x = np.random.default_rng(0).normal(size=(1, 224, 224, 3)).astype("float32")
    rounds = [[milliseconds(model, x) for model in models] for _ in range(9)]
    slow, quick = map(statistics.median, zip(*rounds, strict=True))
    [agreement] = models[1].report.plans["serving_default"].single.agreements
    heading("int8", "Precision", "Engine", "ms", "Top-1 agreement", "Ratio")
    row("float32", models[0].engine, f"{slow:.1f}", "", "")
    shown = f"{agreement.share:.1%} of {agreement.samples}"
    row("int8", models[1].engine, f"{quick:.1f}", shown, ratio(slow, quick))
