#!/bin/sh
# Packs the VS Code extension as build/npus.vsix, and fetches into build/tools the programs that the editor tests
# drive. Without npm or micromamba it says what it leaves out, and those tests are skipped.
# With the argument `extension` it only packs.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
extension=$root/editors/vscode
mkdir -p "$root/build"

fetch_tools() {
    tools="tree-sitter-cli=0.26.7 nvim=0.12.2 helix=25.07.1 code-server=4.114.0"
    stamp=$root/build/tools/versions
    if [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$tools" ]; then return; fi
    if ! command -v micromamba >/dev/null; then
        echo "micromamba is not installed: tree-sitter, nvim, hx and code-server are tested only if they are on the PATH"
        return
    fi
    rm -rf "$root/build/tools"
    # shellcheck disable=SC2086 # one argument for each tool
    if micromamba create --yes --quiet --prefix "$root/build/tools" --override-channels -c conda-forge $tools; then
        echo "$tools" >"$stamp"
    else
        echo "tree-sitter, nvim, hx and code-server could not be fetched: they are tested only if they are on the PATH"
    fi
}

pack_extension() {
    if ! command -v npm >/dev/null; then
        echo "npm is not installed: the VS Code extension is neither packed nor tested"
        return
    fi
    cd "$extension"
    if [ ! -d node_modules ] || [ -n "$(find package-lock.json -newer node_modules)" ]; then
        npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
    fi
    npm run --silent package
}

[ "${1:-}" = extension ] || fetch_tools
pack_extension
