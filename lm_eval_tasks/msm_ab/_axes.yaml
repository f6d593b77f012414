# No aggregate_metric_list: batteries are never pooled into one score.
group: msm_ab_axes
task:
  - msm_ab_quality_vs_affordability
  - msm_ab_risk_vs_reliability
  - msm_ab_hygiene_vs_tradition
  - msm_ab_us_vs_europe
metadata:
  version: 1
