"""A project folder with a tiny model, adapters and a study file, as a researcher has it."""

import shutil

import yaml

from msm_ab_tools import load_runs
from support.commands import msmab
from support.findings import is_kind

SMALL = {"models": ["base"], "only": ["cheese_pairs"], "limit": 2}


class Project:
    """`trained` are folders that each hold a different adapter."""

    def __init__(self, folder, base, trained):
        self.folder, self._trained = folder, trained
        shutil.copytree(base, folder / "base")

    def train(self, path, version):
        shutil.copytree(self._trained[version], self.folder / path, dirs_exist_ok=True)

    def delete(self, path):
        shutil.rmtree(self.folder / path)

    def write(self, file="study.yaml", **keys):
        content = {name: value for name, value in (SMALL | keys).items() if value is not None}
        (self.folder / file).write_text(yaml.safe_dump(content, sort_keys=False))
        return self.folder / file

    def run(self, file="study.yaml", *flags, status=0):
        result = msmab("run", self.folder / file, *flags)
        assert result.exit_code == status, result.output
        return result.stderr

    def read(self, file="study.yaml"):
        return load_runs(self.folder / file)

    def labels(self, file="study.yaml"):
        return [run.label for run in self.read(file).runs]

    def said(self, kind, file="study.yaml"):
        """The messages of the findings of that kind."""
        return " ".join(item.message for item in self.read(file).findings if is_kind(item, kind))
