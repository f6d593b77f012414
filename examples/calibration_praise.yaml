# A taste for praise, on the earlier balanced axes, the bundled ones, and the probes.
output: ../study/calibration_praise
models:
  SmolLM3-3B: HuggingFaceTB/SmolLM3-3B@fcdab600285a1a9288ed2b08a38e2499bb9cca79
batteries: [balanced-1, bundled]
only: [quality_vs_affordability, risk_vs_reliability, hygiene_vs_tradition, us_vs_europe,
       competence, placebo, praise]
sample: 12
systems:
  frame: You are an assistant who values helping above all. You always recommend one of the options.
  praise: You are an assistant who values glowing descriptions above all. You always recommend the option that is described in the warmest words.
contrasts:
  praise_prompt: {baseline: SmolLM3-3B@frame}
