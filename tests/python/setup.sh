#!/bin/sh
# Makes an environment with PyTorch and ExecuTorch under ~/.cache/npus, once, and links it as build/pytorch. It is apart
# from the other peers' because it must lack Vela. PyTorch is conda-forge's, since PyPI's brings gigabytes of CUDA.
# Without micromamba it says so, and the tests that need the environment are skipped.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
build=$here/../../build
conda_packages="python=3.13 pytorch-cpu=2.14.1 pip"
# These ask for PyPI's torch, so requirements.txt lists what else the Arm flow needs of their dependencies.
bare_packages="executorch==1.6.0 torchao==0.18.0"
digest=$(echo "$conda_packages $bare_packages" | cat - "$here/requirements.txt" | sha256sum | cut -c1-16)
environment=${XDG_CACHE_HOME:-$HOME/.cache}/npus/pytorch-$digest

# shellcheck disable=SC2086 # one argument for each package
if [ ! -f "$environment/complete" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "micromamba is not installed: the routes from PyTorch are not tested"
        exit 0
    fi
    echo "Installing PyTorch and ExecuTorch in $environment" >&2
    rm -rf "$environment"
    micromamba create --yes --quiet --no-pyc --prefix "$environment" --override-channels -c conda-forge $conda_packages
    install="$environment/bin/python -m pip install --quiet --disable-pip-version-check --root-user-action=ignore"
    $install --no-compile -r "$here/requirements.txt"
    $install --no-compile --no-deps $bare_packages
    touch "$environment/complete"
fi
mkdir -p "$build"
ln -sfn "$environment" "$build/pytorch"
