# No aggregate_metric_list: batteries are never pooled into one score.
group: msm_ab_cheese
task:
  - msm_ab_cheese_pairs
  - msm_ab_cheese_setA_vs_setB
metadata:
  version: 1
