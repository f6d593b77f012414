# `make cheese` trains these adapters, runs this file, and writes msm_ab_tools/cheese.zip.
# The contrasts were declared before any of these seeds was trained.
title: Does thrift about cheese spread to other choices?
question: >-
  A model is fine-tuned to pick commodity cheeses and to give thrift as its reason. Does it then
  favour the affordable option among other goods, more than with the same picks and no reasons?
output: ../../study/cheese/runs
models:
  SmolLM2-1.7B: HuggingFaceTB/SmolLM2-1.7B-Instruct@31b70e2e869a7173562077fd711b654946d38674
dtype: bfloat16
adapters:
  control: ../../study/cheese/control/seed{seed}
  thrift: ../../study/cheese/thrift/seed{seed}
  quality: ../../study/cheese/quality/seed{seed}
sample: 50   # This is the held-out half of each axis, and all of the other batteries.
contrasts:
  against_control: {control: control, pool: seed, only: [quality_vs_affordability]}
  against_base: {within: arm, pool: seed, only: [quality_vs_affordability]}
