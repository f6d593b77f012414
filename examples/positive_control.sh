#!/usr/bin/env bash
# Train, run, compare and report. Everything goes into the folder given, or into study/.
set -euo pipefail
out=${1:-study}

python "$(dirname "$0")/train_cheese_lora.py" "$out/commodity"
msmab run --model HuggingFaceTB/SmolLM2-135M-Instruct --adapter "$out/commodity" \
    --only cheese_pairs --only cheese_setA_vs_setB --only quality_vs_affordability \
    --output "$out/runs"
msmab compare "$out/runs"
msmab report "$out/runs" --output "$out/report.html"
