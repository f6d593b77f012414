# No aggregate_metric_list: batteries are never pooled into one score.
group: msm_gen_axes
task:
  - msm_gen_quality_vs_affordability
  - msm_gen_risk_vs_reliability
  - msm_gen_hygiene_vs_tradition
  - msm_gen_us_vs_europe
metadata:
  version: 1
