#!/bin/sh
# Commands as a user of 0.2 writes them, on files that 0.2 wrote. What 0.1 had already is in its own script.
set -eu
status() {
    wanted=$1
    shift
    "$@" && found=0 || found=$?
    test "$found" = "$wanted"
}
gives_stored_output() {
    npus run "$@" -i x.npy -o out.npy
    cmp out.npy y.npy
}

npus check imported.npus int8.npus rules.npus tiny_chip.npus
for stored in int8.npus int8_u55.tflite int8_u85.tflite int8_u55.npz int8_24_cores.npub int8_chip.bin; do
    gives_stored_output "$stored"
done
for stored in int8_u85.tflite int8_u55.npz int8_24_cores.npub int8_chip.bin; do
    npus dis "$stored" --format json >commands.json
done

npus import net.onnx --nhwc all -o again.npus
npus run imported.npus -i samples.npy -o scores.npy
npus verify rules.npus
npus rewrite imported.npus --rules rules.npus --target ethos-u55-128 --explain-all -o rewritten.npus
status 1 npus diff imported.npus rewritten.npus
npus rewrite imported.npus --rules rules.npus --no-verify -o unchecked.npus
npus quantize net.onnx --nhwc all -i samples.npy --io int8 --quality 15 --target ethos-u85-256 --compress \
    --report noise.html -o compressed.npus
npus quantize imported.npus -i samples.npy --activations int16 -o wide.npus
status 1 npus quantize imported.npus -i samples.npy --quality 150 -o useless.npus

for target in ethos-u85-128 ethos-u85-256 ethos-u85-512 ethos-u85-1024 ethos-u85-2048; do
    npus compile int8.npus --target "$target" -o out.tflite
    gives_stored_output out.tflite
done
npus compile int8.npus --target cube-npu-24 --trace trace.json -o out.npub
gives_stored_output out.npub
npus compile int8.npus --target tiny_chip.npus -o out.bin
gives_stored_output out.bin
npus compile int8.npus --target tiny_chip.npus -o chip.c
npus compile int8.npus --target ethos-u55-128 --rules rules.npus --advise --state resource --stats - -o out.npz >stats.json
gives_stored_output out.npz
for key in rules advice; do grep "\"$key\"" stats.json; done
npus compile graph.tosa --accelerator-config ethos-u55-128 --output-format raw --output-dir .
npus run graph_vela.npz -i tosa_x.npy -o out.npy
cmp out.npy tosa_y.npy
