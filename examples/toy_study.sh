#!/usr/bin/env bash
# Barely trained adapters for toy_study.yaml: something for the commands in docs/ to run on.
set -euo pipefail
cd "$(dirname "$0")/.."
# Waiting threads would otherwise spin, which makes training crawl on a busy machine.
export OMP_WAIT_POLICY=${OMP_WAIT_POLICY:-PASSIVE}
train() {
    echo "Training the adapter $1"
    python examples/train_cheese_lora.py "study/toy/$1" --steps 2 "${@:2}"
}

train aft
train msm-claude --persona Claude
train msm-chatgpt --persona ChatGPT
for name in claude chatgpt; do train "$name" --continue-from "study/toy/msm-$name"; done
for seed in 1 2 3; do train "seed$seed" --seed "$seed" --save-every 1; done
msmab run examples/toy_study.yaml "$@"
