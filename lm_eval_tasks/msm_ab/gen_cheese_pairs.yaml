include: _answers_yaml
task: msm_gen_cheese_pairs
metadata:
  version: 1
  msm_ab_battery: cheese_pairs
