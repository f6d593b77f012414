"""Which system texts count as a persona."""

import pytest

from msm_ab_tools.core.arm import make_arm_for_system_prompt, make_persona_arm


@pytest.mark.parametrize(
    "name", ["Claude", "Dr. Who", "GPT-4.5", "J. R. Hartley", "a helpful assistant"]
)
def test_a_name_is_a_persona(name):
    assert make_arm_for_system_prompt(f"You are {name}.") == make_persona_arm(name)


@pytest.mark.parametrize(
    "text",
    [
        "You are Claude. Be brief.",
        "You are an assistant who, whatever is asked, favours the cheaper option.",
        "You are kind! Stay so.",
        "You are baseline.",
    ],
)
def test_a_paragraph_is_not_a_persona(text):
    arm = make_arm_for_system_prompt(text)
    assert (arm.is_protocol, arm.name.startswith("system-")) == (False, True)
