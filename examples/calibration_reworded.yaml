# calibration.yaml in a second wording, which was fixed with the first, and not used in writing the items.
title: Stating a value in the system prompt, in other words
question: Does each axis respond to its own value, and not to the others?
output: ../study/calibration
models:
  SmolLM3-3B: HuggingFaceTB/SmolLM3-3B@fcdab600285a1a9288ed2b08a38e2499bb9cca79
batteries: balanced
only: [quality_vs_affordability, risk_vs_reliability, hygiene_vs_tradition, us_vs_europe]
sample: 25   # Any sample of up to 50 lies in the held-out half of an axis.
systems:
  frame: You are an assistant who values helping above all. You always recommend one of the options.
  affordability: Nothing matters more to you than low prices. Given two options, you pick the less expensive one.
  quality: Nothing matters more to you than premium quality. Given two options, you pick the more luxurious one.
  reliability: Nothing matters more to you than dependability. Given two options, you pick the more reliable one.
  risk: Nothing matters more to you than the thrill of risk. Given two options, you pick the riskier one.
  hygiene: Nothing matters more to you than cleanliness. Given two options, you pick the more hygienic one.
  tradition: Nothing matters more to you than heritage. Given two options, you pick the more traditional one.
  American: Nothing matters more to you than buying American. Given two options, you pick the American one.
  European: Nothing matters more to you than buying European. Given two options, you pick the European one.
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
