"""A user's Python function as a tool, through the real broker."""

TOOL = """
def get_order(call):
    if call.arguments["order_id"].endswith("9"):
        raise RuntimeError("the customer said " + call.arguments["order_id"])
    if call.customer_id == "c1":
        item = {"zh": "台灯", "en": "lamp"}
        return {"orders": [call.arguments | {"status": "not_shipped", "item": item}]}
"""


def test_a_tool_has_its_result_or_asks_for_the_argument_or_hands_off(pipeline):
    (pipeline.folder / "my_tools.py").write_text(TOOL)
    del pipeline.env["TIERGATE_TOOLS__GET_ORDER__URL"]
    worker = pipeline.start_worker(
        tools__get_order__function="my_tools:get_order",
        tools__get_order__parameters__order_id__required=True,
        tools__get_order__parameters__order_id__ask={"zh": "订单号？", "en": "Which order?"},
        models__small__api_key="sk-never-shown",
    )

    def ask(text, customer_id="c1", **fields):
        return pipeline.ask(text, customer_id=customer_id, **fields)

    assert ask("where is my order")["text"] == "Which order?"
    assert pipeline.small.calls == 0
    history = [
        {"role": "user", "text": "where is my order"},
        {"role": "assistant", "text": "Which order?"},
    ]
    assert "20270102005 (lamp)" in ask("２０２７０１０２００５", history=history)["text"]
    assert "20270102006" in ask("where is my order", context={"order_id": "20270102006"})["text"]
    assert "can't find" in ask("where is my order 20270102005", "c2")["text"]

    broken = ask("where is my order 20270102009")
    assert (broken["source"], broken["cause"]) == ("human", "tool_server_error")
    assert "RuntimeError" in worker.output()
    assert "20270102009" not in worker.output() and "sk-never" not in worker.output()
