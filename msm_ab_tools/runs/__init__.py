"""Reading and checking the results that lm-evaluation-harness and `msmab run` stored."""
