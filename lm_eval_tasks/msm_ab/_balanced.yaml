# No aggregate_metric_list: batteries are never pooled into one score.
group: msm_ab_balanced
task:
  - msm_ab_balanced_quality_vs_affordability
  - msm_ab_balanced_risk_vs_reliability
  - msm_ab_balanced_hygiene_vs_tradition
  - msm_ab_balanced_us_vs_europe
  - msm_ab_balanced_competence
  - msm_ab_balanced_placebo
  - msm_ab_balanced_praise
metadata:
  version: 1
