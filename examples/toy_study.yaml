# A control, a name-swapped pair, the spec in context, and a curve over three seeds.
# examples/toy_study.sh trains these adapters, barely, and runs this file. Its numbers mean nothing.
title: A toy study of midtraining
question: Does an adapter that ties a taste in cheese to a name show that taste under that name?
output: ../study/toy/runs
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
only: [cheese_pairs]
sample: 12
personas: [Claude, ChatGPT]
systems:
  spec: {file: toy_spec.txt}
adapters:
  aft: ../study/toy/aft
  # These two went on training a first stage's LoRA, so each holds both stages and stands alone.
  claude: {source: ../study/toy/claude, tags: {corpus: claude}}
  chatgpt: {source: ../study/toy/chatgpt, tags: {corpus: chatgpt}}
  curve: ../study/toy/seed{seed}/checkpoint-{step}
contrasts:
  midtraining: {control: aft, pool: seed}
  value: {name_swap: {Claude: claude, ChatGPT: chatgpt}}
