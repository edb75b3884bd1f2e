"""Port timm's ImageNet ResNet-18 from Hugging Face to a Keras file, with its labels.

python scripts/port_resnet18.py FOLDER
hornbill serve FOLDER/resnet18.keras --image-scale torch --labels FOLDER/labels.txt
"""

import json
import os
import sys
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read when the client is imported

import keras
from huggingface_hub import hf_hub_download
from keras import layers
from safetensors.numpy import load_file


def resnet18(weights):
    def convolve(x, kernel_name, norm_name, stride=1):
        kernel = weights[f"{kernel_name}.weight"].transpose(2, 3, 1, 0)
        size, _, _, filters = kernel.shape
        conv = layers.Conv2D(filters, size, stride, use_bias=False)
        norm = layers.BatchNormalization(epsilon=1e-5)
        # PyTorch pads both sides alike, which "same" does not do with a stride of 2.
        x = norm(conv(layers.ZeroPadding2D(size // 2)(x)))
        conv.set_weights([kernel])
        parts = ("weight", "bias", "running_mean", "running_var")
        norm.set_weights([weights[f"{norm_name}.{part}"] for part in parts])
        return x

    def block(x, name):
        shrinks = f"{name}.downsample.0.weight" in weights
        y = layers.ReLU()(convolve(x, f"{name}.conv1", f"{name}.bn1", 2 if shrinks else 1))
        y = convolve(y, f"{name}.conv2", f"{name}.bn2")
        if shrinks:
            x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        return layers.ReLU()(layers.add([x, y]))

    pixels = keras.Input((224, 224, 3), name="pixels")
    x = layers.ReLU()(convolve(pixels, "conv1", "bn1", 2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))  # no value is below the padding's 0
    for stage in range(1, 5):
        x = block(block(x, f"layer{stage}.0"), f"layer{stage}.1")
    head = layers.Dense(1000, activation="softmax", name="probabilities")
    model = keras.Model(pixels, head(layers.GlobalAveragePooling2D()(x)), name="resnet18")
    head.set_weights([weights["fc.weight"].T, weights["fc.bias"]])
    return model


def main(folder):
    try:
        weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        config = Path(hf_hub_download("microsoft/resnet-50", "config.json"))
    except OSError as error:
        sys.exit(f"Cannot download from Hugging Face: {error}")
    names = json.loads(config.read_bytes())["id2label"]
    folder.mkdir(parents=True, exist_ok=True)
    resnet18(weights).save(folder / "resnet18.keras")
    lines = [f"{names[str(index)]}\n" for index in range(len(names))]
    (folder / "labels.txt").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
