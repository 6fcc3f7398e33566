#!/usr/bin/env bash
# Builds, tests and installs npus. Each step first installs the packages that it lacks.
set -euo pipefail

usage() {
    cat <<'END'
Usage: ./build.sh [STEP]
  (none)                  builds build/npus
  demo                    quantises, compiles and simulates a small network
  test [PYTEST ARGS]      runs the quick tests, on a build with its assertions on
  test all [PYTEST ARGS]  runs every test, beside LiteRT, TVM and Vela, on build/npus and under sanitizers
  lint                    runs the formatters' checks, the linters and the type checker
  bench [TOPIC]...        measures, beside Vela and TVM; a topic is NAME of tests/bench/bench_NAME.py
  fuzz [SECONDS] [READER]...  fuzzes the readers of files, 600 seconds each by default
  coverage                runs the tests and prints the share of lines that they reach
  editors                 packs the VS Code extension as build/npus.vsix
  install [--prefix DIR]  installs, by default in /usr/local
  package                 makes a .deb in build/
END
}

caller=$PWD
cd "$(dirname "$0")"
root=$PWD
cache=${XDG_CACHE_HOME:-$HOME/.cache}/npus

# Installs the packages that packages.txt lists for these steps.
need() {
    local wanted=() missing=() step package as_root=()
    while read -r step package; do
        if [[ " $* " == *" $step "* ]]; then wanted+=("$package"); fi
    done <packages.txt
    if ! command -v apt-get >/dev/null; then
        echo "This system has no apt-get. These Debian packages, or their equivalents, are needed: ${wanted[*]}" >&2
        return
    fi
    for package in "${wanted[@]}"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# build FOLDER TARGETS [CMAKE OPTION]...
build() {
    local folder=$1 targets options=(-DNPUS_WERROR="${NPUS_WERROR:-OFF}")
    read -ra targets <<<"$2"
    shift 2
    if command -v ccache >/dev/null; then
        export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
        options+=(-DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
    fi
    [[ -f $folder/build.ninja ]] || cmake -S . -B "$folder" -G Ninja --log-level=WARNING "${options[@]}" "$@" >&2
    if [[ -t 2 ]]; then
        ninja -C "$folder" "${targets[@]}" >&2
    else
        ninja -C "$folder" --quiet "${targets[@]}" >&2
    fi
}

# use_python REQUIREMENTS [REQUIREMENTS WITHOUT DEPENDENCIES]: puts on the path a virtual environment with the packages
# that these files pin. It is made once for each list of them.
use_python() {
    local venv
    venv=$cache/venv-$(cat tests/requirements.txt "$@" <(python3 --version) | sha256sum | cut -c1-16)
    if [[ ! -f $venv/complete ]]; then
        echo "Installing the Python packages of $1 in $venv" >&2
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$1"
        (($# == 1)) || "$venv/bin/pip" install --quiet --disable-pip-version-check --no-deps -r "$2"
        touch "$venv/complete"
    fi
    export PATH=$venv/bin:$PATH NPUS_VELA_CACHE=${NPUS_VELA_CACHE:-$cache/vela}
}

use_peers() {
    use_python tests/requirements-all.txt tests/requirements-files.txt
}

run_pytest() {
    python -m pytest -q -n auto --dist worksteal "$@"
}

run_quick_tests() {
    need build test
    use_python tests/requirements.txt
    build build/checked "npus test_programs" -DNPUS_CHECKED=ON
    run_pytest --quick --build=build/checked "$@"
}

run_all_tests() {
    need build test all package
    use_peers
    build build "all test_programs"
    build build/asan "npus test_programs" -DNPUS_SANITIZE=ON
    editors/setup.sh
    tests/python/setup.sh
    run_pytest --build=build --build=build/asan "$@"
}

# The project's files that match these patterns, less those that are generated.
sources() {
    git ls-files --cached --others --exclude-standard "$@" | grep -Ev '^grammar/tree-sitter-npus/src/(parser\.c|tree_sitter/)'
}

run_clang_tidy() {
    mkdir -p build/lint
    # Clang lacks one of GCC's flags, and the examples include an installed header and a generated one.
    sed 's/-fvect-cost-model=dynamic//' build/compile_commands.json >build/lint/compile_commands.json
    build/npus compile examples/firmware/sobel.npus --target ethos-u55-128 --self-test -o build/lint/sobel.c >/dev/null
    local tidy=(clang-tidy --quiet --extra-arg=-fno-caret-diagnostics)
    sources '*.c' '*.cpp' ':!grammar' | xargs -n 8 -P "$(nproc)" "${tidy[@]}" -p build/lint \
        --extra-arg=-I"$root/driver" --extra-arg=-isystem"$root/build/lint"
    "${tidy[@]}" grammar/tree-sitter-npus/src/scanner.c -- -isystem grammar/tree-sitter-npus/src
}

run_lint() {
    need build test lint
    use_peers
    build build "all test_programs"
    editors/setup.sh extension
    sources '*.c' '*.h' '*.cpp' | xargs clang-format --dry-run --Werror
    sources '*.sh' .ci/run | xargs shellcheck
    ruff format --check --quiet
    ruff check --quiet
    sources '*.py' ':!tests' | xargs mypy --strict --ignore-missing-imports --no-error-summary
    sources '*.npus' ':!tests' | xargs build/npus fmt --check
    npm --prefix editors/vscode run --silent lint
    run_clang_tidy
}

run_benchmarks() {
    need build test all
    use_peers
    build build "all test_programs"
    local topics=("$@") file topic
    if ((${#topics[@]} == 0)); then
        for file in tests/bench/bench_*.py; do topics+=("$(basename "${file#*bench_}" .py)"); done
    fi
    export NPUS_TEST_DATA=${NPUS_TEST_DATA:-$root/../shared}
    for topic in "${topics[@]}"; do
        printf '\n== %s\n' "$topic"
        (cd tests && python -m "bench.bench_$topic")
    done
}

run_fuzzers() {
    need build test fuzz
    use_peers
    build build all
    CC=clang CXX=clang++ build build/fuzz fuzz_readers -DNPUS_SANITIZE=ON -DNPUS_FUZZ=ON
    (cd tests && python -m fuzz.run "$@")
}

run_coverage() {
    need build test all package coverage
    use_peers
    build build/coverage "all test_programs" -DNPUS_COVERAGE=ON
    editors/setup.sh
    tests/python/setup.sh
    find build/coverage -name '*.gcda' -delete
    run_pytest --build=build/coverage "$@"
    gcovr --root . --exclude 'tests/|build/|examples/' --gcov-ignore-parse-errors -j "$(nproc)" --print-summary build/coverage
}

install_files() {
    local prefix=/usr/local
    case "$#:${1:-}" in
    0:) ;;
    1:--prefix=*) prefix=${1#*=} ;;
    2:--prefix) prefix=$2 ;;
    *) usage >&2 && exit 2 ;;
    esac
    need build
    build build all
    [[ $prefix == /* ]] || prefix=$caller/$prefix
    cmake --install build --prefix "$prefix" --strip
}

step=${1:-build}
shift || true
case $step in
build)
    need build
    build build all
    ;;
demo)
    need build
    build build npus
    examples/digits/demo.sh "$root/build/npus" "$root/build/demo"
    ;;
test)
    if [[ ${1:-} == all ]]; then run_all_tests "${@:2}"; else run_quick_tests "$@"; fi
    ;;
lint) run_lint ;;
bench) run_benchmarks "$@" ;;
fuzz) run_fuzzers "$@" ;;
coverage) run_coverage "$@" ;;
editors) editors/setup.sh extension ;;
install) install_files "$@" ;;
package)
    need build package
    build build package
    ;;
-h | --help) usage ;;
*) usage >&2 && exit 2 ;;
esac
