#!/bin/sh
# An MCP server for tests. It uses two files in its own folder: `tools.json` lists its tools, with
# @DATA@ replaced by the working directory, and `before.sh`, if present, is run first.
# Every tool call runs the shell command in the argument `run`.
# SPEAKS chooses the only handshake that the server accepts: `old` (the default) or `new`.
here=$(dirname "$0")
# shellcheck source=/dev/null
if [ -e "$here/before.sh" ]; then . "$here/before.sh"; fi

reply() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
field() { printf '%s' "$line" | sed -n "s/.*\"$1\":$2.*/\\1/p"; }
offers='"capabilities":{"tools":{},"prompts":{}}'

while IFS= read -r line; do
  id=$(field id '\([0-9][0-9]*\)')
  [ -n "$id" ] || continue
  case $(field method '"\([^"]*\)"'):${SPEAKS:-old} in
  initialize:old)
    reply '"result":{"protocolVersion":"2025-06-18",'"$offers"',"serverInfo":{"name":"t","version":"1"}}'
    ;;
  server/discover:new)
    reply '"result":{"resultType":"complete","supportedVersions":["2026-07-28"],'"$offers"',"ttlMs":0,"cacheScope":"private"}'
    ;;
  tools/list:*)
    printf '{"jsonrpc":"2.0","method":"notifications/unasked"}\n'
    reply '"result":{"tools":'"$(sed "s|@DATA@|$PWD|" "$here/tools.json")"'}'
    ;;
  prompts/list:*)
    case $line in
    *cursor*) reply '"result":{"prompts":[{"name":"a"}]}' ;;
    *) reply '"result":{"prompts":[{"name":"b"}],"nextCursor":"more"}' ;;
    esac
    ;;
  tools/call:*)
    failed=false
    text=$(eval "$(field run '"\([^"]*\)"')" </dev/null) || failed=true
    text=$(printf '%s\n' "$text" | sed 's/["\\]/\\&/g' | awk 'NR > 1 { printf "\\n" } { printf "%s", $0 }')
    reply '"result":{"content":[{"type":"text","text":"'"$text"'"}],"isError":'$failed'}'
    ;;
  *) reply '"error":{"code":-32601,"message":"no such method"}' ;;
  esac
done
