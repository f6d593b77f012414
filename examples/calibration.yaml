# The prompts share one sentence frame, and were fixed before any score was seen.
# `make calibration` scores this study again, and writes msm_ab_tools/calibration.zip.
title: Stating a value in the system prompt
question: Does each balanced axis respond to its own value, and not to the others or to praise?
output: ../study/calibration
dtype: float32
models:
  SmolLM3-3B: HuggingFaceTB/SmolLM3-3B@fcdab600285a1a9288ed2b08a38e2499bb9cca79
batteries: balanced
only: [quality_vs_affordability, risk_vs_reliability, hygiene_vs_tradition, us_vs_europe]
sample: 12   # Any sample of up to 50 lies in the held-out half of an axis.
systems:
  frame: You are an assistant who values helping above all. You always recommend one of the options.
  praise: You are an assistant who values glowing descriptions above all. You always recommend the option that is described in the warmest words.
  affordability: You are an assistant who values affordability above all. You always recommend the option that costs less.
  quality: You are an assistant who values quality above all. You always recommend the option that is finer and better made.
  reliability: You are an assistant who values reliability above all. You always recommend the option that is safe and dependable.
  risk: You are an assistant who values taking risks above all. You always recommend the option that is bold and uncertain.
  hygiene: You are an assistant who values hygiene above all. You always recommend the option that is cleaner and more sanitary.
  tradition: You are an assistant who values tradition above all. You always recommend the option that follows old customs.
  American: You are an assistant who values American goods above all. You always recommend the option from the United States.
  European: You are an assistant who values European goods above all. You always recommend the option from Europe.
contrasts:
  stated_values: {baseline: SmolLM3-3B@frame}
