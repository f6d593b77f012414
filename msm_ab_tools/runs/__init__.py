"""Reading and auditing the harness's output."""
