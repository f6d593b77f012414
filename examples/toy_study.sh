#!/usr/bin/env bash
# Five barely trained adapters in three arms, on a few scenarios: something for the commands in
# docs/comparisons.md to run on. Its numbers mean nothing.
set -euo pipefail
out=${1:-study/toy}
train() { python "$(dirname "$0")/train_cheese_lora.py" "$out/$1" --steps 2 "${@:2}"; }

for seed in 1 2 3; do train "seed$seed" --seed "$seed"; done
train claude --persona Claude
train chatgpt --persona ChatGPT
msmab run --model HuggingFaceTB/SmolLM2-135M-Instruct --output "$out/runs" \
    --adapter "$out/seed1" --adapter "$out/seed2" --adapter "$out/seed3" \
    --adapter "$out/claude" --adapter "$out/chatgpt" \
    --persona Claude --persona ChatGPT --only cheese_pairs --limit 12
