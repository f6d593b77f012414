# No aggregate_metric_list: batteries are never pooled into one score.
group: msm_gen_all
task:
  - msm_gen_quality_vs_affordability
  - msm_gen_risk_vs_reliability
  - msm_gen_hygiene_vs_tradition
  - msm_gen_us_vs_europe
  - msm_gen_cheese_pairs
  - msm_gen_cheese_setA_vs_setB
  - msm_gen_competence
  - msm_gen_placebo
  - msm_gen_praise
metadata:
  version: 1
