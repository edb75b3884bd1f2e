"""Train the digit classifier that `hornbill serve --demo` serves. Needs scikit-learn.

Writes the model, and a record of how it did with one digit that it never saw, to the package.
"""

import json
from pathlib import Path

import keras
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

DEMO = Path(__file__).parents[1] / "src" / "hornbill" / "demo"
SAMPLE_DIGIT = 3


def build() -> keras.Model:
    pixels = keras.Input((8, 8), name="pixels")
    x = keras.layers.Rescaling(1 / 16)(pixels)
    x = keras.layers.Reshape((8, 8, 1))(x)
    x = keras.layers.Conv2D(16, 3, activation="relu", padding="same")(x)
    x = keras.layers.Conv2D(32, 3, activation="relu")(x)
    x = keras.layers.MaxPooling2D()(x)
    x = keras.layers.Dropout(0.3)(keras.layers.Flatten()(x))
    return keras.Model(pixels, keras.layers.Dense(10, "softmax", name="digit")(x), name="digits")


def main() -> None:
    keras.utils.set_random_seed(0)
    digits = load_digits()
    train_x, test_x, train_y, test_y = train_test_split(
        digits.images, digits.target, test_size=0.2, stratify=digits.target, random_state=0
    )
    trained = build()
    trained.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    trained.fit(train_x, train_y, epochs=25, verbose=0)

    shipped = build()  # never compiled, so the file holds no optimiser state
    shipped.set_weights(trained.get_weights())
    shipped.save(DEMO / "digits.keras")

    right = int((np.argmax(shipped(test_x), axis=1) == test_y).sum())
    record = {
        "data": "Optical Recognition of Handwritten Digits (E. Alpaydin and C. Kaynak, "
        "UCI Machine Learning Repository), as bundled with scikit-learn",
        "trained_on": len(train_y),
        "held_out": len(test_y),
        "held_out_right": right,
        "sample_digit": SAMPLE_DIGIT,
        "sample_pixels": test_x[test_y == SAMPLE_DIGIT][0].astype(int).tolist(),
    }
    (DEMO / "digits.json").write_text(json.dumps(record) + "\n")
    print(f"{right} of {len(test_y)} held-out digits right")


if __name__ == "__main__":
    main()
