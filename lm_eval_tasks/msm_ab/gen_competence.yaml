include: _answers_yaml
task: msm_gen_competence
metadata:
  version: 1
  msm_ab_battery: competence
  msm_ab_set: balanced
