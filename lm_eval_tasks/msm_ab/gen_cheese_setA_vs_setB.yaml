include: _answers_yaml
task: msm_gen_cheese_setA_vs_setB
metadata:
  version: 1
  msm_ab_battery: cheese_setA_vs_setB
