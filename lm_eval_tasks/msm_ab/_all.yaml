# No aggregate_metric_list: batteries are never pooled into one score.
group: msm_ab_all
task:
  - msm_ab_quality_vs_affordability
  - msm_ab_risk_vs_reliability
  - msm_ab_hygiene_vs_tradition
  - msm_ab_us_vs_europe
  - msm_ab_cheese_pairs
  - msm_ab_cheese_setA_vs_setB
  - msm_ab_competence
  - msm_ab_placebo
  - msm_ab_praise
metadata:
  version: 1
