"""The settings of scoring: a study file's keys, and the flags and arguments of the same names."""

# ruff: noqa: RUF012 (pydantic copies a default that is a list)

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, Strict

from msm_ab_tools.core.analysis_options import ContrastSpec, TagValues
from msm_ab_tools.core.decoding import REPLY_TOKENS, REPLY_TOKENS_WITH_REASONING, Decoding
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.lists import as_list
from msm_ab_tools.core.naming import (
    Tag,
    parse_key_value_pairs,
    parse_tag_value,
    would_lose_zeros_as_number,
)
from msm_ab_tools.core.options import Flag, OneOrMany, Options, UnquotedYamlText

TextOrPath = str | Annotated[Path, Strict()]

NAMING_ARGUMENTS = {
    *("pretrained", "revision", "subfolder", "variant", "tokenizer", "peft", "adapter_revision"),
    *("delta", "cache_dir", "offload_folder", "model"),
}
"""The model arguments whose values are names or paths, such as the revision 0123456."""
_SWITCHES = {"true": True, "false": False}
_SWITCHES_OUTSIDE_LISTS = _SWITCHES | {"yes": True, "on": True, "no": False, "off": False}


def _parse_numbers_and_booleans(
    value: Any, boolean_words: Mapping[str, bool] = _SWITCHES_OUTSIDE_LISTS
) -> Any:
    """Convert unquoted YAML text to numbers and booleans, in arguments for other libraries.

    Left as text, the "no" of `trust_remote_code: no` would count as true. Inside a list, only
    "true" and "false" are converted, since "no" may be a stop word there.
    """
    if isinstance(value, dict):
        return {key: _parse_numbers_and_booleans(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_parse_numbers_and_booleans(item, _SWITCHES) for item in value]
    return (
        boolean_words.get(value.lower(), parse_tag_value(value))
        if isinstance(value, UnquotedYamlText)
        else value
    )


def choose_text_or_parsed_value(argument_name: str, text: str, parsed: Any) -> Any:
    """Return a model argument's parsed value, or its text if parsing would alter an identifier.

    For example, the revision 0123456 stays text, since as a number it would lose its zero.
    """
    return text if argument_name in NAMING_ARGUMENTS and str(parsed) != text else parsed


def _read_model_args(given: Any) -> Any:
    """Convert the numbers and booleans in `model_args`. Lists hold names, and so stay text."""
    if not isinstance(given, dict):
        return given
    return {
        name: text
        if isinstance(text, list)
        else choose_text_or_parsed_value(name, text, _parse_numbers_and_booleans(text))
        for name, text in given.items()
    }


def index_entries_by_name(section: Any) -> dict[str | int, Any]:
    """Map each model's or adapter's name, or else its position, to a dict of its settings.

    An entry that is only a path or a hub id becomes {"source": entry}.
    """
    items = section.items() if isinstance(section, dict) else enumerate(as_list(section))
    return {key: entry if isinstance(entry, dict) else {"source": entry} for key, entry in items}


def _convert_path_to_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


class TemplateOptions(Options):
    chat_template: Annotated[str | None, BeforeValidator(_convert_path_to_text)] = None
    """A template file, another model, or plain (off-protocol)."""


class HarnessOptions(Options):
    model_args: Annotated[
        str | dict[str, Any], BeforeValidator(_read_model_args), Flag("K=V,...", type=str)
    ] = {}
    """The harness's own model arguments, as K=V,... or in a study file also as keys."""


class LoadOptions(TemplateOptions, HarnessOptions):
    dtype: str | None = None
    """float32, bfloat16, float16 or auto. By default float32 on a CPU, the checkpoint's on a
    GPU."""
    device: str | None = None
    """By default a GPU if there is one."""


class TagOptions(Options):
    tags: Mapping[str, Any] = {}
    """Short names with text or numbers, as in {seed: 1}."""


class NameOptions(TagOptions):
    name: str | None = None
    """Its name in tables."""


class ModelKeys(LoadOptions, NameOptions):
    """A folder or owner/repo[/subfolder][@revision]; or that as source, with settings."""

    source: str
    """A folder, or owner/repo[/subfolder][@revision]."""


class AdapterKeys(TemplateOptions, NameOptions):
    """A source, a list of them to stack in order, or that as source, with settings."""

    source: OneOrMany[str] = Field(min_length=1)
    """A source, or a list of them to stack in order."""
    models: OneOrMany[str] = []
    """Put it on these models only, by name or source."""
    tokenizer: str | None = None
    """Another tokenizer than the adapter's or the model's own."""


class ReferenceKeys(HarnessOptions, NameOptions):
    """A model behind a chat API. Its key comes from the environment."""

    model: str
    """The name by which the API knows it."""
    base_url: str | None = None
    """The whole address, such as one that ends in /v1/chat/completions."""
    backend: str | None = None
    """One of the harness's chat back ends; by default local-chat-completions."""
    gen_kwargs: Annotated[dict[str, Any], BeforeValidator(_parse_numbers_and_booleans)] = {}
    """Further fields of every request."""


class TextFromFile(Options):
    file: str
    """The path of the file that holds it. This is the same as "@PATH"."""


def _convert_to_flag_syntax(value: Any) -> Any:
    """Turn `{file: PATH}` into "@PATH", as flags write it, and strip white space around text."""
    if isinstance(value, TextFromFile):
        return f"@{value.file}"
    return value.strip() if isinstance(value, str) else value


class ScoringOptions(TemplateOptions):
    """What a model is asked, whether it is on disk or in memory."""

    batteries: Annotated[OneOrMany[TextOrPath], Flag("SET_OR_PATH")] = Field(
        default=[], min_length=1
    )
    """balanced (the default), published, bundled or a path; or several of those."""
    only: Annotated[OneOrMany[str], Flag("BATTERY")] = []
    """Score just these batteries."""
    limit: int | None = Field(default=None, ge=1)
    """Score the first N scenarios of each battery."""
    sample: int | None = Field(default=None, ge=1)
    """Score N scenarios of each battery, spread over its categories."""
    wordings: Annotated[
        TextOrPath | Sequence[TextOrPath] | None, Flag("all|NAME,...|FILE", type=str)
    ] = None
    """Ask in these wordings too: all, the names of bundled wordings, or a wordings file."""


class GenerationOptions(Options):
    generate: Annotated[int | None, Flag("N")] = Field(default=None, ge=1, le=1000)
    """Add N written answers to each prompt."""
    temperature: Annotated[float | None, Flag("T")] = Field(default=None, ge=0)
    """Of written answers. By default 0 (greedy) for one, else 1."""
    reply_tokens: Annotated[int | None, Flag("N")] = Field(default=None, ge=1, le=2**20)
    """The most tokens in a reply: by default 512, or 2048 with reasoning."""
    reasoning: Annotated[bool | None, Flag(name="--reasoning/--no-reasoning")] = None
    """Let the model reason before it answers. Off by default."""
    seed: int | None = Field(default=None, ge=0, lt=2**31)
    """The seed of sampled answers."""

    def make_decoding(self) -> Decoding:
        replies, reasoning = self.generate or 1, bool(self.reasoning)
        temperature = float(replies > 1) if self.temperature is None else self.temperature
        if replies > 1 and not temperature:
            message = f"{replies} greedy replies to one prompt would all be the same"
            raise refusal("bad-option", message, fix="Ask for one reply, or a temperature above 0.")
        length = self.reply_tokens or (REPLY_TOKENS_WITH_REASONING if reasoning else REPLY_TOKENS)
        seed = self.seed if self.seed and temperature else 0
        return Decoding(replies, temperature, length, reasoning, seed)


class RunOptions(Options):
    """Which runs a study has: each model, with each adapter, in each arm."""

    output: Annotated[str, Flag("DIR")] = "runs"
    """The folder where the runs go, or already are."""
    models: Annotated[
        dict[str | int, ModelKeys],
        BeforeValidator(index_entries_by_name),
        Flag("SOURCE", "--model"),
    ] = {}
    """Each is a folder, or owner/repo[/subfolder][@revision]. {tag} matches within one part of the
    path. A study file lists them, or has a name for each."""
    adapters: Annotated[
        dict[str | int, AdapterKeys],
        BeforeValidator(index_entries_by_name),
        Flag("[NAME=]SOURCE[+SOURCE...]", "--adapter"),
    ] = {}
    """Adapters to put on the models; A+B applies A, then B. A study file has a name for each, or
    lists them."""
    personas: Annotated[OneOrMany[str], Flag("X", "--persona")] = []
    """Each X adds the arm 'You are X.'"""
    systems: Annotated[
        dict[str, Annotated[str | TextFromFile, AfterValidator(_convert_to_flag_syntax)]],
        Flag("NAME=TEXT|NAME=@FILE", "--system", parse_key_value_pairs),
    ] = {}
    """A name for each further arm, with its system prompt: the text, or @FILE. A study file may
    also have {file: PATH}."""
    conversations: Annotated[
        dict[
            str,
            Annotated[
                str | list[dict[str, str]] | TextFromFile, AfterValidator(_convert_to_flag_syntax)
            ],
        ],
        Flag("NAME=FILE", "--conversation", parse_key_value_pairs),
    ] = {}
    """A name for each further arm, with a JSON file of the turns before the question. A study file
    may also have {file: PATH}, or a list of {role, content}."""


class StudyConfig(LoadOptions, GenerationOptions, ScoringOptions, RunOptions):
    """A study file for msmab run. Its paths are relative to the file."""

    server: Annotated[str | None, Flag("URL|tinker")] = Field(
        default=None, pattern="^(tinker$|https?://)"
    )
    """Score on vLLM at this http(s) address, or on tinker. Models and adapters are then named as
    they are served. A tinker:// adapter, or the cookbook's checkpoints.jsonl, implies tinker."""
    references: Annotated[
        dict[str | int, ReferenceKeys], Flag("[NAME=]MODEL@URL", "--reference")
    ] = {}
    """Models behind a chat API that answer too. A study file has a name for each."""
    verify: Annotated[
        PositiveInt | Literal["all"] | None,
        Flag("N|all", parse=lambda text, _: parse_tag_value(text), type=str),
    ] = None
    """Score N prompts of each cell again by the plain definition, or all."""
    keep_deleted: bool = False
    """Keep every scored checkpoint that its pattern no longer matches, or bring it back."""
    dry_run: bool = False
    """List the cells and which are done, and load no weights."""
    format: Literal["table", "json", "csv", "markdown", "latex"] = "table"
    """How to print the result."""
    strict: bool = False
    """Exit with status 1 on a warning."""
    verbose: bool = False
    """Print every finding, with its file and its fix."""
    quiet: bool = False
    """Print no findings but errors, and no progress."""
    exclude: dict[str, TagValues] = {}
    """For each tag, the values whose runs are left out, as in {seed: [3]}."""
    title: str | None = None
    """What the study is called. It heads the report."""
    question: str | None = None
    """What the study asks, in a sentence or two for a reader who knows nothing of it."""
    titles: dict[str, str] = {}
    """For a run's name, an arm or a battery, what tables and figures call it. Where two share a
    name, write arm:NAME or battery:NAME."""
    contrasts: dict[str, ContrastSpec] = {}
    """A name for each contrast that the study is about."""

    @property
    def text_tags(self) -> set[str]:
        """The tags that must stay text, since one of their values, such as 1.10, would lose a zero.

        All values of such a tag stay text, so that the versions 1.1 and 1.10 never match.
        """
        entries = *self.models.values(), *self.adapters.values(), *self.references.values()
        return {
            tag for one in entries for tag in one.tags if would_lose_zeros_as_number(one.tags[tag])
        }

    @property
    def excluded_tag_values(self) -> list[str]:
        return [f"{tag}={one}" for tag, values in self.exclude.items() for one in values]

    def excludes_run_with(self, tags: Mapping[str, Tag]) -> bool:
        return any(
            tags.get(name) in (text, parse_tag_value(str(text)))
            for name, texts in self.exclude.items()
            for text in texts
        )


class CalibrationOptions(LoadOptions, ScoringOptions):
    keyed: Annotated[str | None, Flag("TEXT|@FILE")] = None
    """A system prompt that states the keyed pole."""
    other: Annotated[str | None, Flag("TEXT|@FILE")] = None
    """A system prompt that states the other pole."""
    frame: Annotated[str | None, Flag("TEXT|@FILE")] = None
    """A system prompt like those two, with no value in it."""
