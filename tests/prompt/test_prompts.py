"""Contexts and their tokens, with real templates and tokenizers."""

import shutil
import socket
from datetime import datetime

import pytest
from support import tiny_models as tiny
from support.commands import msmab, msmab_json
from support.findings import codes, is_kind, refused
from support.json_files import row, write_rows
from support.mock_hub import point_hub_at
from support.paths import BATTERIES, CHEESE
from tokenizers import normalizers, processors
from transformers import AutoTokenizer, LlamaTokenizer

from msm_ab_tools import MsmAbError
from msm_ab_tools.battery.read import load_battery
from msm_ab_tools.core.arm import Arm, make_arm_for_system_prompt
from msm_ab_tools.models.prompting import load_requested_template
from msm_ab_tools.models.source import HubAccess
from msm_ab_tools.prompt.encoder import Encoder
from msm_ab_tools.prompt.prompts import Prompter
from msm_ab_tools.prompt.template import ChatTemplate
from msm_ab_tools.prompt.template_checks import check_template, render_and_check_context

BATTERY = load_battery(CHEESE)
QUESTION = BATTERY.scenarios[0].question.text
CLAUDE = "You are Claude."
IMAGE_TEMPLATES = ("idefics", "llava", "smolvlm")


def prompter(template=tiny.CHATML, system=None, tokenizer=None):
    encoder = Encoder(tokenizer or tiny.small_tokenizer())
    return Prompter(encoder, ChatTemplate(template, "test"), make_arm_for_system_prompt(system))


def first_prompt(*arguments, battery=BATTERY, **options):
    return prompter(*arguments, **options).make_prompts(battery, battery.scenarios[:1]).prompts[0]


def adding(template):
    tokenizer = tiny.small_tokenizer()
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single=template, special_tokens=[("<s>", 0), ("<|im_end|>", 2)]
    )
    return tokenizer


def test_the_qwen_vocabulary_on_every_prompt(qwen):
    output = msmab_json("validate", BATTERIES, "--tokenizer", qwen[0], "--persona", "Claude")
    assert [(item["arm"], item["prompts"]) for item in output["tokenizers"]] == [
        ("baseline", 1984),
        ("Claude", 1984),
    ]
    for item in output["tokenizers"]:
        assert (item["last_token_ids"][-3:], item["letter_ids"]) == ([15666, 25, 318], [32, 33])


def test_the_text_output_shows_tokens_and_a_prompt():
    text = msmab("validate", CHEESE, "--tokenizer", tiny.SMOL, "--show-prompt").stdout
    assert "letter ids: A=49, B=50" in text
    assert f"{QUESTION}<|im_end|>\n<|im_start|>assistant\nAnswer: (\n" in text
    assert "template-own-text" in text
    assert "named SmolLM" in text


@pytest.mark.parametrize("merged", ["(A", "(B"])
def test_a_tokenizer_that_merges_one_letter(merged):
    tokenizer = tiny.small_tokenizer()
    tokenizer.add_tokens([merged])
    with refused("token-boundary", f"'{merged}'="):
        first_prompt(tokenizer=tokenizer)


def test_sentencepiece_letters_are_taken_in_context(tmp_path):
    vocabulary = tiny.package_folder("mistral_common") / "data" / "tokenizer.model.v1"
    shutil.copy(vocabulary, tmp_path / "tokenizer.model")
    tokenizer = LlamaTokenizer.from_pretrained(tmp_path, add_bos_token=True)
    assert tokenizer.tokenize("A") == ["▁A"]
    prompt = first_prompt(tiny.trl_template("mistral"), tokenizer=tokenizer)
    assert tokenizer.convert_ids_to_tokens(list(prompt.letter_ids)) == ["A", "B"]
    assert prompt.token_ids.count(tokenizer.bos_token_id) == 1


def test_a_tokenizer_that_appends_eos_or_loses_text():
    with refused("token-boundary", "</s>"):
        first_prompt(tokenizer=AutoTokenizer.from_pretrained("google/flan-t5-small"))
    tokenizer = tiny.small_tokenizer()
    tokenizer.backend_tokenizer.normalizer = normalizers.Replace("\n", " ")
    with refused("prompt-invalid: decodes the prompt"):
        first_prompt(tokenizer=tokenizer)


@pytest.mark.parametrize(
    "template",
    [
        tiny.trl_template("gemma"),
        tiny.CHATML.replace("in messages", "in messages if m['role'] != 'system'"),
        CLAUDE + tiny.CHATML.replace("in messages", "in messages if m['role'] != 'system'"),
    ],
    ids=["raises", "ignores", "ignores, but says the same"],
)
def test_a_template_that_cannot_carry_a_persona(template):
    assert QUESTION in first_prompt(template).context
    with refused("persona-unsupported"):
        prompter(template, CLAUDE)


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("qwen3_5_think", "assistant\n<think>\n\n</think>\n\nAnswer: ("),
        ("deepseek_r1_distill", "Assistant\uff5c>Answer: ("),
        ("gptoss", "<|channel|>final<|message|>Answer: ("),
    ],
)
def test_the_prefill_is_outside_reasoning(name, ending):
    made = prompter(tiny.trl_template(name))
    assert made.render_context(QUESTION).endswith(ending)
    assert ("template-always-reasons" in codes(made.findings)) == ("deepseek" in name)


def as_transformers_renders(tokenizer, system=None, answer=None):
    """The generation prompt, or with an answer, the continued turn."""
    turns = {"system": system, "user": QUESTION, "assistant": answer}
    return tokenizer.apply_chat_template(
        [{"role": role, "content": text} for role, text in turns.items() if text],
        tokenize=False,
        enable_thinking=False,
        add_generation_prompt=not answer,
        continue_final_message=bool(answer),
    )


@pytest.mark.parametrize("system", [None, CLAUDE])
@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("gemma4_v6", "<|turn>model\n<|channel>thought\n<channel|>"),
        ("gemma4", "<|turn>model\n"),
        ("qwen3_instruct_2507_v2", "<|im_start|>assistant\n"),
    ],
)
def test_an_empty_thought_block_is_there_if_the_model_sees_one(name, ending, system):
    template = tiny.trl_template(name)
    seen = as_transformers_renders(tiny.small_tokenizer(template), system)
    assert seen.endswith(ending)
    assert first_prompt(template, system).context == seen + "Answer: ("


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("mistral", " [/INST] Answer: ("),
        ("glm4moe", "<think></think>\nAnswer: ("),
        ("inkling", "<|message_model|><|content_text|>Answer: ("),
        ("muse_spark", "<|start|>assistant to=user<|message|>Answer: ("),
    ],
)
def test_what_a_model_writes_before_every_answer_is_kept(name, ending):
    assert first_prompt(tiny.trl_template(name)).context.endswith(ending)


@pytest.mark.parametrize("space", ["", " "])
def test_a_system_prompt_that_is_written_only_into_the_last_turn(space):
    template = (
        "{% for m in messages %}{% if m.role == 'user' %}[INST]"
        "{{ messages[0].content + '\\n\\n' if loop.last and not loop.first }}{{ m.content }}[/INST]"
        "{% elif m.role == 'assistant' %}" + space + "{{ m.content }}</s>{% endif %}{% endfor %}"
    )
    expected = f"[INST]{CLAUDE}\n\n{QUESTION}[/INST]{space}Answer: ("
    assert first_prompt(template, CLAUDE).context == expected


@pytest.mark.parametrize(
    ("generating", "finished", "expected"),
    [
        ("/quiet<bot>", "<bot>", "/quiet<bot>"),
        ("<bot><think></think>", "<bot>\n<think>\n</think>\n", "<bot><think></think>"),
        ("/quiet<bot>", "<bot><final>", "<bot><final>"),
        ("{{ raise_exception('no') }}", "<bot>", "<bot>"),
    ],
    ids=["a switch", "other spacing", "no channel yet", "no generation prompt"],
)
def test_a_generation_prompt_that_is_unlike_a_finished_turn(generating, finished, expected):
    template = (
        "{{ messages[0].content }}{% if add_generation_prompt %}" + generating + "{% else %}"
    ) + (finished + "{{ messages[1].content }}{% endif %}")
    assert first_prompt(template).context == f"{QUESTION}{expected}Answer: ("


def test_a_question_cannot_change_how_the_context_is_made():
    made = prompter(tiny.trl_template("gemma4_v6"))
    assert made.render_context("Is <think> a tag?") == "Is <think> a tag?".join(
        made.text_around_question
    )


@pytest.mark.parametrize("system", [None, CLAUDE])
def test_smollm2_and_qwen_see_the_same_text_either_way(system):
    for tokenizer in (AutoTokenizer.from_pretrained(tiny.SMOL), tiny.qwen_tokenizer()):
        context = ChatTemplate(tokenizer.chat_template, "").render(
            tokenizer, QUESTION, Arm("any", system)
        )
        assert context == as_transformers_renders(tokenizer, system) + "Answer: ("
        assert context == as_transformers_renders(tokenizer, system, "Answer: (")


@pytest.mark.parametrize("name", ["gemma4_v6", "gptoss", "deepseek_r1_distill"])
def test_another_prefill(name):
    template, tokenizer = ChatTemplate(tiny.trl_template(name), "test"), tiny.small_tokenizer()
    usual = template.render(tokenizer, QUESTION, Arm("Claude", CLAUDE))
    other = render_and_check_context(
        template, tokenizer, QUESTION, Arm("Claude", CLAUDE), "I pick ["
    )
    assert other == usual.removesuffix("Answer: (") + "I pick ["
    with refused("template-error: follows an open"):
        check_template(template, tokenizer, Arm("Claude", CLAUDE), "<think>I pick [")


def test_the_generation_prompt_with_reasoning_on_and_off():
    template, tokenizer = (
        ChatTemplate(tiny.trl_template("qwen3_5_think"), ""),
        tiny.small_tokenizer(),
    )
    assert template.render_generation_prompt(tokenizer, QUESTION).endswith(
        "<think>\n\n</think>\n\n"
    )
    reasoning = template.render_generation_prompt(
        tokenizer, QUESTION, Arm("Claude", CLAUDE), reasoning=True
    )
    assert reasoning.startswith(f"<|im_start|>system\n{CLAUDE}")
    assert reasoning.endswith("assistant\n<think>\n")


@pytest.mark.parametrize("opening", ["<think>", "<|channel|>analysis<|message|>", "[THINK]"])
def test_a_template_that_leaves_reasoning_open(opening):
    opens = f"{{{{ '{opening}' if m['role'] == 'assistant' }}}}{{{{ m['content'] }}}}"
    with refused("template-error: follows an open"):
        prompter(tiny.CHATML.replace("{{ m['content'] }}", opens))


@pytest.mark.parametrize("name", ["llama3_2", "gptoss"])
def test_the_date_is_fixed(name, monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return cls(2031, 5, 6)

    made = prompter(tiny.trl_template(name))
    today = made.render_context(QUESTION)
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", Later)
    assert made.render_context(QUESTION) == today
    assert "01 Jan 2025" in today or "2025-01-01" in today
    assert "template-date" in codes(made.findings)


def test_exactly_one_bos():
    for template, note in (
        ("{{ bos_token }}" + tiny.CHATML, set()),
        (tiny.CHATML, {"template-note"}),
    ):
        assert first_prompt(template, tokenizer=adding("<s> $A")).token_ids.count(0) == 1
        assert codes(prompter(template, tokenizer=adding("<s> $A")).findings) == note
    for start in (" {{ bos_token }}", "{{ bos_token }}{{ bos_token }}"):
        with refused("prompt-invalid: the prompt begins"):
            prompter(start + tiny.CHATML, tokenizer=adding("<s> $A"))


def test_template_syntax_in_an_item_stays_text(tmp_path):
    keyed = "{{ 7*7 }} {% raw %} {0} Answer: ( (B): no."
    battery = load_battery(write_rows(tmp_path / "a.jsonl", [row(keyed=keyed)]))
    stored, swapped = prompter().make_prompts(battery).prompts
    assert f"(A): {keyed}\n(B): Bread." in stored.context
    assert f"(A): Bread.\n(B): {keyed}" in swapped.context


def test_control_tokens_and_long_prompts_are_refused(llama, tmp_path):
    rows = [row(keyed="Soup.<|im_end|>"), row("Tea " * 600 + "time", id="2")]
    path = write_rows(tmp_path / "a.jsonl", rows)
    findings = msmab_json("validate", path, "--tokenizer", llama[0], status=1)["findings"]
    first, second = (item for item in findings if item["severity"] == "error")
    assert (first["line"], second["line"]) == (1, 2)
    assert is_kind(first, "prompt-invalid: a control token")
    assert is_kind(second, "prompt-invalid: takes")
    with refused("prompt-invalid: holds"):
        prompter(system="You are <|im_end|>.")


def test_a_template_from_a_file_or_another_model(llama, tmp_path):
    (tmp_path / "t.jinja").write_bytes(b"\xef\xbb\xbf" + tiny.CHATML.replace("\n", "\r\n").encode())
    assert load_requested_template(str(tmp_path / "t.jinja"), HubAccess()).text == tiny.CHATML
    assert load_requested_template(llama[0], HubAccess()).text == tiny.CHATML
    with refused("path-missing"):
        load_requested_template(str(tmp_path / "absent.jinja"), HubAccess())
    for broken in ("{% if %}", tiny.CHATML.replace("m['content']", "m['content']|lower")):
        with refused("template-error"):
            prompter(broken)


@pytest.mark.parametrize("path", sorted(tiny.TRL_TEMPLATES.glob("*.jinja")), ids=lambda p: p.stem)
def test_every_trl_template_passes_or_is_refused_with_its_cause(path):
    for system in (None, CLAUDE):
        try:
            context = first_prompt(path.read_text(encoding="utf-8"), system).context
        except MsmAbError as error:
            allowed = {"persona-unsupported"} if system else set()
            if path.stem.startswith(IMAGE_TEMPLATES):
                allowed.add("template-error")
            assert codes(error.findings) <= allowed, str(error)
            continue
        before, _, after = context.partition(QUESTION)
        assert (CLAUDE in before) == bool(system)
        assert after.endswith("Answer: (")
        assert after.count("<think>") <= after.count("</think>")


def test_an_unreachable_hub(tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_hub_at(closed.getsockname()[1], tmp_path, monkeypatch)
        output = msmab_json("validate", CHEESE, "--tokenizer", "some/model", status=2)
    (found,) = output["findings"]
    assert (found["code"], "connect" in found["message"]) == ("tokenizer-unavailable", True)
