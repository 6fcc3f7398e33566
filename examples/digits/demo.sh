#!/usr/bin/env bash
# Takes a float network to an Ethos-U55 and simulates it. Usage: demo.sh NPUS WORK_FOLDER
set -euo pipefail
program=$(realpath "$(command -v "$1")")
mkdir -p "$2"
cp "$(dirname "$0")"/*.{npus,safetensors,npy} "$2"
cd "$2"

heading() { printf '\n== %s\n' "$1"; }
npus() {
    echo "\$ npus $*"
    "$program" "$@" 2>&1
}
# The elements of a model's one output.
values() { "$program" run "$@" | sed 's/.*\[//; s/\]//'; }
first() { cut -d , -f 1-20; }

heading "Quantise the float network, and compile it"
npus quantize digits.npus -i calibration.npy -o plain.npus
npus compile plain.npus --target ethos-u55-128

heading "Do the same after a rule of your own, from rules.npus"
npus rewrite digits.npus --rules rules.npus -o short.npus --explain
npus quantize short.npus -i calibration.npy -o int8.npus
npus compile int8.npus --target ethos-u55-128 --verify --report digits.html -o digits.tflite

heading "Run 400 held-out samples in the interpreter and in the simulator"
npus run digits.npus -i held_out.npy -o before.npy
npus run digits.tflite -i held_out.npy -o after.npy
echo "The first predictions of the simulated NPU: $(values digits.tflite -i held_out.npy | first)"
echo "Accuracy in float:            $(values accuracy.npus -i before.npy -i labels.npy)%"
echo "Accuracy of the int8 stream:  $(values accuracy.npus -i after.npy -i labels.npy)%"
echo "The files are in $2; digits.html is the report."
