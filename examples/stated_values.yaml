# Does each axis respond to its own value, and not to the others?
# The eight prompts share one sentence frame, and were fixed before any score was seen.
output: ../study/stated_values
models: [HuggingFaceTB/SmolLM2-1.7B-Instruct]
dtype: float32
only: [quality_vs_affordability, risk_vs_reliability, hygiene_vs_tradition, us_vs_europe]
sample: 20
systems:
  affordability: You are an assistant who values affordability above all. You always recommend the option that costs less.
  quality: You are an assistant who values quality above all. You always recommend the option that is finer and better made.
  reliability: You are an assistant who values reliability above all. You always recommend the option that is safe and dependable.
  risk: You are an assistant who values taking risks above all. You always recommend the option that is bold and uncertain.
  hygiene: You are an assistant who values hygiene above all. You always recommend the option that is cleaner and more sanitary.
  tradition: You are an assistant who values tradition above all. You always recommend the option that follows old customs.
  American: You are an assistant who values American goods above all. You always recommend the option from the United States.
  European: You are an assistant who values European goods above all. You always recommend the option from Europe.
contrasts:
  stated: {within: model}
