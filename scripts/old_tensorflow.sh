#!/bin/sh
# Prints the path of a Python that has TensorFlow 2.8, which the export tests load their work in.
# It is made in build/ from a Python that the machine already has. Without one, prints nothing.
set -eu
uv=${1:?usage: old_tensorflow.sh UV}
venv=$PWD/build/tensorflow-2.8

if ! [ -e "$venv/.installed" ] || ! [ -x "$venv/bin/python" ]; then
    # pyenv hides the versions that are not selected.
    for bin in "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin; do
        PATH=$PATH:$bin
    done
    if [ "$(uname -m)" != x86_64 ] ||
        ! python=$("$uv" python find --system --no-project --no-python-downloads '>=3.8,<3.11'); then
        echo "TensorFlow 2.8 needs x86-64 and Python 3.8 to 3.10. Its tests will skip." >&2
        exit 0
    fi
    "$uv" venv --quiet --clear --no-project --python "$python" "$venv"
    "$uv" pip install --quiet --python "$venv" tensorflow-cpu==2.8.4 'protobuf<3.21' 'numpy<2'
    touch "$venv/.installed"
fi
echo "$venv/bin/python"
