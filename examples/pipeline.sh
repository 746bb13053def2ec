#!/bin/sh
# Index the example gallery, and copy the pictures of the five best candidates into a folder.
# usage: sh examples/pipeline.sh FOLDER
set -eu
here=$(dirname "$0")
out=${1:?give a folder for the results}

find "$here/gallery" -name '*.jpg' -print0 | abos index - --store "$out/store"
abos search "$here/query.jpg" --store "$out/store" --top 5 --paths -0 | xargs -0 -I{} cp {} "$out"
ls "$out"
