#!/bin/sh
# Commands as a user of 0.1 writes them, on files that 0.1 wrote.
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

npus --version
npus check --format json float.npus rules.npus int8.npus
gives_stored_output int8.npus
gives_stored_output int8.npub --stats npub.json
gives_stored_output int8_u55.tflite
npus dis int8.npub
npus dis int8_u55.tflite

npus print int8.npus >printed.npus
npus fmt printed.npus
npus fmt --check printed.npus
npus diff int8.npus printed.npus
npus verify rules.npus
npus rewrite float.npus --rules rules.npus --explain -o rewritten.npus
status 1 npus diff float.npus rewritten.npus
npus quantize float.npus --dim n=1 -i samples.npy --io int8 -o quantised.npus
npus run float.npus --entry main --outputs pooled,scores -i samples.npy -o pooled.npy -o scores.npy

npus export int8.npus -o plain.tflite
npus import plain.tflite -o imported.npus
gives_stored_output imported.npus
for target in ethos-u55-32 ethos-u55-64 ethos-u55-128 ethos-u55-256 ethos-u65-256 ethos-u65-512; do
    npus compile int8.npus --target "$target" --optimise size --sram 65536 -o out.tflite
    gives_stored_output out.tflite
done
npus compile int8.npus --target example-npu -o out.npub
gives_stored_output out.npub
npus compile int8.npus --target ethos-u55-128 --rules rules.npus --disable-rule ReluTwice --verify --self-test \
    --config Arm/vela.ini --system-config Ethos_U55_High_End_Embedded --memory-mode Sram_Only \
    --stats stats.json --report report.html --depfile out.d --dump-after lower -o out.c
for key in cycles sram_bytes flash_bytes command_bytes macs cpu_operators; do grep "\"$key\"" stats.json; done
for key in dram_bytes roofline_cycles compulsory_dram_bytes; do grep "\"$key\"" npub.json; done
npus compile int8.npus --target ethos-u55-128 --emit tflite-array -o array.c
npus compile int8.npus --target ethos-u55-128 --sweep
status 1 npus compile int8.npus --target ethos-u55-128 --sram 1
status 2 npus compile int8.npus
