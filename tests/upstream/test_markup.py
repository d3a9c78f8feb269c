"""The examples are model-written, in the forms that model families use."""

import pytest

from tiergate.upstream.markup import answer_in


@pytest.mark.parametrize(
    "text",
    [
        *(f"<{tag}>Hmm.</{tag}>\nYes." for tag in ("think", "Thinking", "thought", "seed:think")),
        "<reasoning>Hmm.</reasoning><reasoning>So.</reasoning>Yes.",
        "Hmm.</think>Yes.",
        "<think>They wrote </think> and so</think>Yes.",
        "[THINK]Hmm.[/THINK]Yes.",
        "◁think▷Hmm.◁/think▷Yes.",
        "<|channel>thought\nHmm.<channel|>Yes.<turn|>",
        "<|START_THINKING|>Hmm.<|END_THINKING|><|START_RESPONSE|>Yes.<|END_RESPONSE|>",
        "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
        "<|channel|>final<|message|>Yes.<|return|>",
        "analysisThe user asks.assistantfinalYes.",
        "<think>Hmm.</think>\n<answer>\nYes.\n</answer>",
        "Yes.<|im_end|>\n<|endoftext|>",
        "Yes.<｜end▁of▁sentence｜>",
    ],
)
def test_reasoning_and_control_tokens_are_removed(text):
    assert answer_in(text) == "Yes."


@pytest.mark.parametrize(
    "text",
    [
        "<thinking>Hmm, and",
        "<think>They wrote </thought> and so",
        "Half <think>Hmm.</think> the answer.",
        "<ponder>Hmm.</ponder>Yes.",
        "Yes. <ponder>Hmm, and",
        "<思考>嗯</思考>好的。",
        '<details type="reasoning">Hmm.',
        "<|inner_monologue|>Hmm. Yes.",
        "Yes.<|im_end|>\n<|im_start|>user\nAnd then?",
        "Yes.<start_of_turn>user",
        "[INST] Hmm. [/INST] Yes.",
        "<!-- Hmm. -->Yes.",
        "analysisThe user asks",
        'One moment.\n<tool_call>\n{"name": "get_order"',
        "One moment.\n<tool_ca",
        '<｜DSML｜function_calls><｜DSML｜invoke name="get_order">',
        "One moment. <function=get_order><parameter=order_id>1",
        'One moment. <invoke name="get_order">',
        "[TOOL_CALLS]get_order[ARGS]",
        '{"name": "get_order", "order_id": "1"}',
        '```json\n[{"name": "get_order"}]\n```',
        'Let me look. {"name": "find", "parameters": {}}',
        'Let me look. {"name": "refund", "order": "1"}',
        '[get_order(order_id="1")]',
        "```tool_code\nprint(look())\n```",
        "Thought: look it up\nAction: find\nAction Input: 1",
        'refund(order="1")',
        'refund\n{"order": "1"}',
        "x" * 40_000,
    ],
    ids=lambda text: text[:40],
)
def test_other_markup_and_tool_calls_are_no_answer(text):
    assert not answer_in(text, ["refund"])


@pytest.mark.parametrize(
    "text",
    [
        "Orders <5 kg ship free, and those >20 kg do not. <3",
        "If a < b and b > c, or a<b and c>d, then a<b",
        "Write to Support <help@shop.example>, or see <https://shop.example/a?b=1>.",
        "<help@shop.example> is our address.",
        "Type <order number> and press <Enter>, or send `track <order_id>`.",
        "请回复<订单号>，满<100元不包邮，详见《退货政策》。",
        "Go to Account > Orders -> Returns.<br>It is <b>free</b>.",
        "# Fit\n| Size | cm |\n|---|---|\n| S | <90 |\n|L|>99|\n\n> Note\n- [x] [Guide](/a_b) [1]",
        "Use the code [SAVE10]. I think the analysis by our assistant is right.",
        "Your refund (5 days) is on its way. Refund status: sent.",
        '```python\nprint("hello")\n```',
    ],
)
def test_an_ordinary_answer_passes_unchanged(text):
    assert answer_in(text, ["refund"]) == text


def test_code_span_state_carries_across_tags_and_resets_at_a_newline():
    assert answer_in("Send `a <first> <second>` or `<third>`.")
    assert not answer_in("Send `<first>` and <second>.")
    assert not answer_in("Send `<first>\nand <second>.")
