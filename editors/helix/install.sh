#!/bin/sh
# Adds the npus grammar, queries and language server to Helix's configuration. Running it again updates them.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
grammar=$root/grammar/tree-sitter-npus
config=${XDG_CONFIG_HOME:-$HOME/.config}/helix
queries=$config/runtime/queries/npus

mkdir -p "$config/runtime/grammars" "$queries"
"${CC:-cc}" -shared -fPIC -O1 -I "$grammar/src" -o "$config/runtime/grammars/npus.so" "$grammar"/src/*.c
cp "$here"/queries/*.scm "$queries"
cat "$grammar/queries/highlights.scm" "$here/queries/highlights.scm" >"$queries/highlights.scm"

if ! grep -qs '^name = "npus"' "$config/languages.toml"; then
    program=$(command -v npus || echo "$root/build/npus")
    {
        printf '\n[language-server.npus]\ncommand = "%s"\n' "$program"
        sed '1,/^command = /d' "$here/languages.toml"
    } >>"$config/languages.toml"
fi
echo "Installed in $config. To check: hx --health npus"
