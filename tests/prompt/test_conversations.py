"""Reading a conversation, and what real chat templates make of it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import tiny_models as tiny
from support.findings import codes, refused
from support.paths import CHEESE

from msm_ab_tools import MsmAbError
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.core.arm import BASELINE, Arm, list_study_arms
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.io.arms import read_conversation_arm
from msm_ab_tools.prompt.encoder import Encoder
from msm_ab_tools.prompt.prompts import Prompter
from msm_ab_tools.prompt.template import ChatTemplate
from msm_ab_tools.prompt.template_checks import check_template

ROLES = {"s": "system", "u": "user", "a": "assistant", "t": "tool"}
TOKENIZER = tiny.small_tokenizer()


def messages(roles):
    return [{"role": ROLES[role], "content": f"Words {n}."} for n, role in enumerate(roles)]


def prompter(template, conversation):
    arm = read_conversation_arm("talk", conversation)
    return Prompter(Encoder(TOKENIZER), ChatTemplate(template, "test"), arm)


@given(st.text("suat", max_size=5) | st.from_regex(r"s?(ua){1,3}", fullmatch=True))
def test_only_a_possible_order_is_read(roles):
    turns = roles.removeprefix("s")
    if roles and turns == "ua" * (len(turns) // 2):
        assert read_conversation_arm("talk", messages(roles)).messages == messages(roles)
    else:
        with refused("bad-option: in the arm"):
            read_conversation_arm("talk", messages(roles))


def test_a_file_reads_the_same_however_it_was_saved(tmp_path):
    path, listed = tmp_path / "talk.json", messages("sua")
    shouted = [{**message, "role": message["role"].title(), "name": None} for message in listed]
    for content in (listed, {"id": 7, "messages": listed}, shouted):
        path.write_text(json.dumps(content, indent=1), encoding="utf-8-sig", newline="\r\n")
        assert read_conversation_arm("talk", path).messages == listed


@pytest.mark.parametrize(
    ("content", "saying"),
    [
        ({"system": "Be brief.", "messages": messages("ua")}, "system stands beside"),
        ([{"role": "user", "content": " "}], "message 1 needs"),
        ([*messages("u"), {**messages("a")[0], "tool_calls": [1]}], "message 2 has 'tool_calls'"),
        ({"role": "user"}, "not a list"),
    ],
)
def test_nothing_is_left_out_silently(content, saying):
    with refused("bad-option", saying):
        read_conversation_arm("talk", content)


def test_a_key_tells_conversations_apart_and_keeps_the_hash_of_a_system_prompt():
    assert BASELINE.digest is None
    assert read_conversation_arm("x", messages("s")).digest == sha256("Words 0.")
    arms = [read_conversation_arm(roles, messages(roles)) for roles in ("s", "ua", "sua", "uaua")]
    assert len({arm.digest for arm in list_study_arms([], arms)}) == 5
    with refused("bad-option", "same text"):
        list_study_arms([], [arms[1], Arm("other", None, arms[1].turns)])


def test_every_trl_template_keeps_the_turns_in_order_or_is_refused():
    passed = set()
    for path in tiny.TRL_TEMPLATES.glob("*.jinja"):
        text = path.read_text(encoding="utf-8")
        try:
            before, _ = prompter(text, messages("uaua")).text_around_question
        except MsmAbError as error:
            assert codes(error.findings) <= {"template-error", "persona-unsupported"}
            continue
        places = [before.index(f"Words {n}.") for n in range(4)]
        assert places == sorted(places), path.stem
        passed.add(path.stem)
    assert {"qwen3", "llama3", "gptoss"} <= passed


def test_a_real_template_that_drops_earlier_reasoning_is_refused():
    turns = [*messages("u"), {"role": "assistant", "content": "<think>Hm.</think>Brie."}]
    arm, template = read_conversation_arm("talk", turns), tiny.trl_template("qwen3")
    with refused("persona-unsupported", "turn 2"):
        check_template(ChatTemplate(template, "test"), TOKENIZER, arm)


@pytest.mark.parametrize("chosen", ["messages[2:]", "messages[2:4] + messages[:2] + messages[4:]"])
def test_a_template_that_drops_or_reorders_turns_is_refused(chosen):
    # The turns repeat, so that their text alone could not show what happened.
    first = "{% if messages|length > 4 %}{% set messages = " + chosen + " %}{% endif %}"
    with refused("persona-unsupported", "drops, alters or moves"):
        prompter(first + tiny.CHATML, messages("ua") * 2)


def test_a_turn_may_hold_no_control_token_and_no_question_of_the_battery():
    with refused("prompt-invalid", "a turn of the arm talk"):
        prompter(tiny.CHATML, [*messages("u"), {"role": "assistant", "content": "A<|im_end|>"}])
    (battery,) = select_batteries(CHEESE)
    asked = {"role": "user", "content": battery.scenarios[3].question.text}
    with refused("bad-option", "word for word"):
        prompter(tiny.CHATML, [asked, *messages("a")]).make_prompts(battery)
