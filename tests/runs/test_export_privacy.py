"""Nothing private reaches an export, and it still gives the labels and contrasts of its source."""

import json
import random
import shutil
import zipfile
from dataclasses import asdict, replace

import pytest
import yaml
from support import tiny_models as tiny
from support.commands import msmab_json
from support.fake_runs import write_run
from support.findings import refused
from support.json_files import row, write_rows
from support.mock_chat import chat_server, completion

from msm_ab_tools import compare, export, load_runs
from msm_ab_tools.core.analysis_options import ContrastSpec
from msm_ab_tools.core.decoding import Decoding
from msm_ab_tools.core.findings import finding
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.runs.export.harmless import ExportRedactor

MARKER = "xyzzy"
PATHS = [
    "/home/@/work",
    "/data/a @ b/x,y",
    "C:\\Users\\@\\My Documents",
    "\\\\@-server\\share",
    "~@/ckpt",
    "../@",
    "@/relative",
    "/scratch/lr=1e+4/{@}/é@'s",
]
OTHERS = ["@", "sk-@", "@@example.org", "https://@:@@@.example.org/v1?k=@", '{"X-Key": "@"}']
ARGUMENTS = ["key", "extra_headers", "proxy", "user", "gguf_file", "base_url", "lora_local_path"]


def find_marker(path):
    """Each place where the export has the marker, with the text before it."""
    with zipfile.ZipFile(path) as file:
        text = "".join(name + file.read(name).decode() for name in file.namelist())
    return [before[-60:] for before in text.split(MARKER)[:-1]]


def edit_record(results, change):
    content = json.loads(results.read_text())
    for config in content["configs"].values():
        change(config["metadata"]["msm_ab"])
    results.write_text(json.dumps(content))


def write_marked_study(folder, rng):
    """Two recipes of three seeds, with the marker wherever a machine or an account could show."""

    def marked(forms=PATHS + OTHERS):
        return rng.choice(forms).replace("@", MARKER)

    home, is_named, argument = marked(PATHS), rng.random() < 0.5, rng.choice(ARGUMENTS)
    value = marked()

    def plant(record, recipe, value):
        model = record["model"]
        model["from_output"] = [f"../{home}/base", *(one["source"] for one in model["adapters"])]
        for adapter in model["adapters"]:
            adapter |= {"declared_base": marked(), "revision": MARKER}
            if is_named:
                model |= {"adapter_name": recipe, "adapter_pattern": f"seed{{seed}}/{MARKER}"}
                adapter["source"] += f"/{MARKER}"
        model["served_model"] = home
        record["prompts"]["template_source"] = marked()
        record["key"]["weights"]["base"] = model["base_id"] = sha256("base")
        record["key"]["arguments"] = [[argument, value], ["max_length", "99"]]
        record["findings"] = [asdict(finding("adapter-doubtful", marked(), fix=marked()))]

    # These two differ only in a secret, so their labels have to tell them apart by it.
    for own in (value, value + "2"):
        results = write_run(folder, f"{home}/base", limit=4, seed=len(own))
        edit_record(results, lambda record, own=own: plant(record, None, own))
    for recipe in ("msm", "control"):
        for seed in (1, 2, 3):
            results = write_run(
                folder,
                f"{home}/base",
                adapter=f"{home}/{recipe}/seed{seed}",
                tags={"seed": seed},
                pattern="seed{seed}",
                weights=sha256(f"{recipe}{seed}"),
                seed=rng.random(),
                limit=4,
            )
            edit_record(results, lambda record, recipe=recipe: plant(record, recipe, value))
    study = load_runs(folder)
    groups = {"a": f"{home.lstrip('/')}/msm/*", "b": f"*{MARKER}*/control/*"}
    return replace(
        study,
        contrasts={"main": ContrastSpec(groups=groups, control="b")},
        titles={f"{marked(PATHS)}/msm": "A title that no run has", "a": "MSM"},
        findings=[*study.findings, finding("study-unscored", f"not scored yet: {marked()}")],
    )


@pytest.mark.parametrize("seed", range(24))
def test_a_marker_in_every_path_user_name_address_and_argument_is_not_in_the_export(seed, tmp_path):
    study = write_marked_study(tmp_path / MARKER, random.Random(seed))
    export(study, path := tmp_path / "study.zip")
    assert find_marker(path) == []
    exported = load_runs(path)
    assert [(run.label, run.family) for run in exported.runs] == [
        (run.label, run.family) for run in study.runs
    ]
    assert (contrasts := compare(exported).contrasts) == compare(study).contrasts
    assert [one.weights for one in contrasts] == [{"a@baseline": 1, "b@baseline": -1}]
    assert {"study-unscored", "adapter-doubtful"} <= {item.code for item in exported.findings}
    assert dict(exported.runs[0].key.arguments)["max_length"] == "99"


def test_nor_is_a_marker_in_the_files_and_addresses_of_a_study_that_was_run(
    llama, tmp_path, monkeypatch
):
    for variable in ("USER", "LOGNAME", "OPENAI_API_KEY"):
        monkeypatch.setenv(variable, MARKER)
    own = tmp_path / f"a {MARKER}" / f"{MARKER} files"
    shutil.copytree(llama[0], own / "base")
    tiny.save_adapter(own / "seed1" / MARKER, llama[1])
    write_rows(own / "mine.jsonl", [row()])
    (own / "spec.txt").write_text("Be brief.")
    (own / "words.yaml").write_text("short: {instruction: 'Say (A) or (B).'}")
    with chat_server(lambda _: completion("(A)") | {"model": f"/srv/{MARKER}"}) as server:
        reference = {"model": f"/srv/{MARKER}", "base_url": server.url.replace("v1", MARKER)}
        keys = {
            "models": {"base": f"{own}/base"},
            "adapters": {"tuned": f"{own}/seed{{seed}}/{MARKER}"},
            "references": {"judge": reference | {"gen_kwargs": {"user": MARKER}}},
            "model_args": {"tokenizer": f"{own}/base", "cache_dir": f"{own}/cache"},
            "chat_template": f"{own}/base/chat_template.jinja",
            "batteries": f"{own}/mine.jsonl",
            "systems": {"spec": f"@{own}/spec.txt"},
            "wordings": f"{own}/words.yaml",
            "output": f"{own}/runs",
            "generate": 1,
            "reply_tokens": 2,
            "contrasts": {"main": {"groups": {"all": f"*{MARKER} files/seed*"}, "within": "arm"}},
        }
        (file := own / f"{MARKER}.yaml").write_text(yaml.safe_dump(keys))
        msmab_json("run", file)
    (own / "spec.txt").write_text("Be briefer.")
    export(file, path := tmp_path / "study.zip")
    assert find_marker(path) == []
    assert compare(path).contrasts == compare(file).contrasts
    exported, source = load_runs(path), load_runs(file)
    assert [run.label for run in exported.runs] == [run.label for run in source.runs]
    assert "run-stale" in {item.code for item in exported.findings}
    assert len(load_runs([file, path]).runs) >= len(source.runs) == 6


def test_a_private_setting_of_written_answers_is_a_hash_under_the_same_label(tmp_path):
    (run,) = load_runs(write_run(tmp_path, limit=1)).runs
    decoding = Decoding(other=(("extra_headers", f'{{"k": "{MARKER}"}}'), ("top_p", "0.9")))
    record = replace(run.record, key=replace(run.key, decoding=decoding))
    selected = ExportRedactor([run]).redact_record(record)
    assert MARKER not in f"{selected.to_json()} {decoding}"
    assert str(selected.key.decoding) == str(decoding)
    assert "top_p=0.9" in str(decoding)


def test_a_source_stays_whole_only_if_a_commit_shows_that_it_is_on_the_hub(tmp_path):
    for source, base_id in (("lab/public", "a" * 40), (f"{MARKER}/local", None)):
        results = write_run(tmp_path / "runs", source, limit=1, weights=sha256(source))
        known = {"name": source[-1], "base_id": base_id}
        edit_record(results, lambda record, known=known: record["model"].update(known))
    export(tmp_path / "runs", path := tmp_path / "study.zip")
    sources = [run.record.model.source for run in load_runs(path).runs]
    assert sources == ["lab/public", "folder1/folder2"]


@pytest.mark.parametrize("key", ["control", "only"])
def test_a_contrast_that_names_a_path_is_not_exported(key, tmp_path):
    study = load_runs(write_run(tmp_path, limit=1))
    study = replace(study, contrasts={"main": ContrastSpec(**{key: f"/home/{MARKER}/aft"})})
    with refused("bad-option", "label of no run"):
        export(study, tmp_path / "study.zip")
