"""Rewrites the generated tables in docs/, and the JSON Schemas. Run it with `make docs`."""

import re
from collections import Counter

from msm_ab_tools import MsmAbError
from msm_ab_tools.battery.read import load_battery
from msm_ab_tools.cli.main import COMMAND_MODULES, load_command
from msm_ab_tools.core import codes
from msm_ab_tools.core.analysis_options import ContrastSpec
from msm_ab_tools.core.arm import make_arm_for_system_prompt
from msm_ab_tools.core.options import get_help_text
from msm_ab_tools.core.study_config import AdapterKeys, ModelKeys, ReferenceKeys, StudyConfig
from msm_ab_tools.prompt.encoder import Encoder
from msm_ab_tools.prompt.prompts import Prompter
from msm_ab_tools.prompt.template import ChatTemplate
from support import tiny_models as tiny
from support.generated_schemas import SCHEMAS, schema_text
from support.paths import CHEESE, ROOT
from support.record_schema import write_record_schema

FAMILIES = ("qwen3_5", "qwen3", "qwen2", "llama3", "gemma4", "gemma3", "deepseek_r1", "deepseek")
COMMANDS = {name: load_command(name) for name in COMMAND_MODULES}


def table(header, rows):
    lines = ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines])


def findings_table(section):
    rows = []
    for name, code in section.items():
        severity = "error, exit 2" if code.exit_status == 2 else code.severity
        rows.append((f"`{name}`", severity, code.meaning))
    return table(("code", "severity", "meaning"), rows)


def findings_tables():
    cautions = [(f"`{name}`", code.meaning) for name, code in codes.CAUTIONS.items()]
    parts = [
        "## Files and options",
        findings_table(codes.FILES),
        "## Batteries",
        findings_table(codes.BATTERIES),
        "## Prompts, models and scoring",
        findings_table(codes.MODELS),
        "## Runs and studies",
        findings_table(codes.RUNS),
        "## Comparisons and figures",
        findings_table(codes.COMPARISONS),
        "## Marks",
        "These also stay with each row in JSON and CSV, as its marks.",
        findings_table(codes.MARKS),
        "A contrast has the marks of its sides, and these for what differs between them.",
        findings_table(codes.CONTRAST_MARKS),
        "## Cautions",
        "A caution says that a row's numbers mean less than they seem to.",
        table(("caution", "meaning"), cautions),
    ]
    return "\n\n".join(parts)


def command_tables():
    """A section for each command. A flag that several share is explained once."""
    rows = {}
    for name, command in COMMANDS.items():
        context = command.make_context(name, [], resilient_parsing=True)
        rows[name] = [_parameter_row(parameter, context) for parameter in command.params]
    uses = Counter(row for own in rows.values() for row in own)
    shared = [row for row in uses if uses[row] > 1 and row[0].startswith("`--")]
    parts = []
    for name, command in COMMANDS.items():
        own = [row for row in rows[name] if row not in shared]
        others = [re.sub(r" .*`", "`", row[0]) for row in rows[name] if row in shared]
        parts += [f"## msmab {name}", command.help, table(("argument or flag", "meaning"), own)]
        parts += [f"Shared flags: {', '.join(others)}."] if others else []
    parts += ["## Shared flags", table(("flag", "meaning"), shared)]
    return "\n\n".join([*parts, "## Keys of a study file", *_study_key_tables()])


def _parameter_row(parameter, context):
    usage, meaning = parameter.get_help_record(context)
    if parameter.param_type_name == "argument":
        usage = (parameter.metavar or parameter.name.upper()) + "..." * (parameter.nargs == -1)
    return f"`{' '.join(usage.split())}`", re.sub(r" +\[(.*)\]$", r" (\1)", meaning)


def _study_key_tables():
    """A section for each kind of entry. A key that is a flag, or came before, is only named."""
    explained = " ".join(one.help or "" for name in COMMANDS for one in COMMANDS[name].params)
    parts = {
        "The study": StudyConfig,
        "Each model": ModelKeys,
        "Each adapter": AdapterKeys,
        "Each reference": ReferenceKeys,
        "Each contrast": ContrastSpec,
    }
    for title, model in parts.items():
        meanings = {f"`{key}`": get_help_text(field) for key, field in model.model_fields.items()}
        new = {key: text for key, text in meanings.items() if text not in explained}
        explained += " ".join(new.values())
        yield from (f"### {title}", model.__doc__)
        if new:
            yield table(("key", "meaning"), new.items())
        yield f"As above: {', '.join(key for key in meanings if key not in new)}."


def template_table():
    battery, encoder = load_battery(CHEESE), Encoder(tiny.small_tokenizer())
    outcomes = {}
    for path in sorted(tiny.TRL_TEMPLATES.glob("*.jinja")):
        template, arms, notes = ChatTemplate(path.read_text(encoding="utf-8"), ""), [], set()
        for system in (None, "You are Claude."):
            try:
                prompter = Prompter(encoder, template, make_arm_for_system_prompt(system))
                prompter.make_prompts(battery, battery.scenarios[:1])
                notes |= {item.code for item in prompter.findings}
                arms.append("passes")
            except MsmAbError as error:
                arms.append(f"`{error.findings[0].code}`")
        family = next((f for f in FAMILIES if path.stem.startswith(f)), None)
        noted = ", ".join(f"`{note}`" for note in sorted(notes))
        names = outcomes.setdefault((*arms, noted), [])
        names.append(family or re.match(r"[a-z]+", path.stem).group())
    lines = [
        "| families | templates | baseline arm | persona arm | notes |",
        "|---|--:|---|---|---|",
    ]
    for outcome, names in sorted(outcomes.items(), key=lambda item: -len(item[1])):
        lines.append(f"| {', '.join(sorted(set(names)))} | {len(names)} | {' | '.join(outcome)} |")
    return "\n".join(lines)


TABLES = {
    ROOT / "docs/reference/commands.md": command_tables,
    ROOT / "docs/reference/findings.md": findings_tables,
    ROOT / "docs/reference/models.md": template_table,
}


def regenerated(path):
    marked = r"(<!-- generated by make docs -->\n).*?(<!-- end -->)"
    text = path.read_text(encoding="utf-8")
    return re.sub(marked, lambda m: f"{m[1]}{TABLES[path]()}\n{m[2]}", text, flags=re.DOTALL)


if __name__ == "__main__":
    for path in TABLES:
        path.write_text(regenerated(path), encoding="utf-8")
    for path in SCHEMAS:
        path.write_text(schema_text(path), encoding="utf-8")
    write_record_schema()
