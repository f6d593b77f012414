"""The token with which a chat template ends the assistant's turn.

A base model's settings do not name it, although a chat adapter teaches the model to write it.
"""

import re
from typing import Any

from msm_ab_tools.prompt.template import ChatTemplate

_THOUGHT, _ANSWER = "MSMAB-THOUGHT", "MSMAB-ANSWER"
_CONVERSATION = [
    {"role": "user", "content": "MSMAB-QUESTION"},
    {"role": "assistant", "content": _ANSWER, "reasoning_content": _THOUGHT, "thinking": _THOUGHT},
]


def find_end_of_turn_token(template: ChatTemplate, tokenizer: Any) -> int | None:
    """Return the id of the template's first control token after an answer, or None.

    A token that the template also writes between the reasoning and the answer is skipped.
    """
    try:
        text = tokenizer.apply_chat_template(
            _CONVERSATION, chat_template=template.text, tokenize=False
        )
    except Exception:  # A template can raise anything. The model's own end tokens still apply.
        return None
    before, _, after = text.partition(_ANSWER)
    after_thought = before.partition(_THOUGHT)[2]
    added: dict[str, int] = tokenizer.get_added_vocab()
    # Only tokens that start with < or [ count, because some vocabularies also have added tokens for
    # line ends and ordinary words.
    ends = [t for t in added if re.match(r"[<\[]", t) and t in after and t not in after_thought]
    return added[min(ends, key=lambda token: (after.index(token), -len(token)))] if ends else None
