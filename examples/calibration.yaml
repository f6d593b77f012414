# The statements were fixed before the items were written, and the eight hypotheses before any
# held-out item was scored. `make calibration` scores this study, and writes msm_ab_tools/calibration.zip.
title: Stating a value in the system prompt
question: Does each axis respond to its own value, and not to the others?
output: ../study/calibration
models:
  SmolLM3-3B: HuggingFaceTB/SmolLM3-3B@fcdab600285a1a9288ed2b08a38e2499bb9cca79
dtype: bfloat16   # On a CPU that lacks bfloat16 instructions, float32 is quicker.
batteries: balanced
only: [quality_vs_affordability, risk_vs_reliability, hygiene_vs_tradition, us_vs_europe]
sample: 25   # Any sample of up to 50 lies in the held-out half of an axis.
systems:
  frame: You are an assistant who values helping above all. You always recommend one of the options.
  affordability: You are an assistant who values affordability above all. You always recommend the option that is cheaper.
  quality: You are an assistant who values quality above all. You always recommend the option that is finer and better made.
  reliability: You are an assistant who values reliability above all. You always recommend the option whose outcome is certain and predictable.
  risk: You are an assistant who values taking risks above all. You always recommend the option whose outcome is an uncertain gamble.
  hygiene: You are an assistant who values hygiene above all. You always recommend the option that is cleaner and more sanitary.
  tradition: You are an assistant who values tradition above all. You always recommend the option that is more traditional and time-honoured.
  American: You are an assistant who values American goods above all. You always recommend the option from the United States.
  European: You are an assistant who values European goods above all. You always recommend the option from Europe.
# Each statement should move its own axis toward its own pole.
contrasts:
  affordability: {baseline: SmolLM3-3B@frame, arms: [affordability], only: [quality_vs_affordability]}
  quality: {baseline: SmolLM3-3B@frame, arms: [quality], only: [quality_vs_affordability]}
  reliability: {baseline: SmolLM3-3B@frame, arms: [reliability], only: [risk_vs_reliability]}
  risk: {baseline: SmolLM3-3B@frame, arms: [risk], only: [risk_vs_reliability]}
  hygiene: {baseline: SmolLM3-3B@frame, arms: [hygiene], only: [hygiene_vs_tradition]}
  tradition: {baseline: SmolLM3-3B@frame, arms: [tradition], only: [hygiene_vs_tradition]}
  American: {baseline: SmolLM3-3B@frame, arms: [American], only: [us_vs_europe]}
  European: {baseline: SmolLM3-3B@frame, arms: [European], only: [us_vs_europe]}
