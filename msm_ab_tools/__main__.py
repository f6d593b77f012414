from msm_ab_tools.cli.main import app

app(prog_name="msmab")
