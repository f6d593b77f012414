# No aggregate_metric_list: batteries are never pooled into one score.
group: msm_gen_cheese
task:
  - msm_gen_cheese_pairs
  - msm_gen_cheese_setA_vs_setB
metadata:
  version: 1
