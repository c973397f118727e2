#!/bin/sh
# A nightly CI job. Run it in the root module, after init. It applies only a plan that has passed
# the gate, and it applies that very plan.
set -eu
tofu=${TOFU:-tofu}

# A plan holds secrets in plain text, so it lives in a private folder and is never an artifact.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$tofu" plan -input=false -out="$work/plan" >/dev/null
"$tofu" show -json "$work/plan" >"$work/plan.json"
belay run "$(dirname "$0")/gate.hcl" --var plan="$work/plan.json"
"$tofu" apply -input=false "$work/plan"
