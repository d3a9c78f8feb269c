"""Which successful responses of a sign-in tool identify a guest. The results are model-written."""

import json

import pytest

from tests.engine.test_sign_in import guest, who
from tiergate.core.ports import ToolResult
from tiergate.ladder.sign_in import SignInRejected, extract_customer_id

BARE_IDS = [
    *("c1", "yusuf_rossi_9620", 7, "000123", "ann.not@example.com", "auth0|5f7c8ec7c33c"),
    *("cus_9sNoErrQ", "3f2b8c1e-0bad-4e11-9a77-5d2c0e6f4b10", "gid://shop/Customer/77"),
]
PLACEHOLDERS = [
    *(
        "not_found",
        "NotFound",
        "unknown",
        "N/A",
        "null",
        "false",
        "guest",
        "未找到",
        "no such user",
    ),
    *(0, "0", -1, "-1", 0.0, 1.5, True, False, None, "", " c1", "?", [], ["c1"], "c1" * 200),
    *("error_404", "ERR1001", "401-unauthorized", "00000000-0000-0000-0000-000000000000"),
]
NEGATIVE_FIELDS = [
    *({"verified": value} for value in (False, 0, None, "false", "no", "pending", [])),
    *({"status": value} for value in ("failed", "code_sent", "not_verified", 0, 401)),
    *({"isAuthenticated": False}, {"otp_accepted": False}, {"已验证": False}, {"success": 0}),
    *({"locked": True}, {"mfa_required": True}, {"requiresOtp": True}, {"errors": ["expired"]}),
    *({"verification": {"passed": False}}, {"data": {"verified": False}}, {"errcode": 40001}),
    *({"auth_status": "challenge"}, {"message": "Invalid code"}, {"code": 403}, {"error": "x"}),
]
NEUTRAL_FIELDS = [
    *({"verified": True}, {"status": "ok"}, {"status": 200}, {"error": None}, {"errcode": 0}),
    *({"name": "Ann", "orders": 0}, {"vip": False}, {"locked": False}, {"failed_attempts": 2}),
    *({"preferences": {"sms": False}}, {"last_order": {"status": "pending"}}, {"state": "CA"}),
    *({"loyalty_status": "gold"}, {"verified_at": "2027-01-02"}, {"code": 0, "msg": "success"}),
]


@pytest.mark.parametrize("customer_id", BARE_IDS)
def test_id_is_accepted_bare_or_in_an_object(customer_id):
    for result in customer_id, {"user": customer_id}:
        assert extract_customer_id(result, "user") == str(customer_id)


@pytest.mark.parametrize("value", PLACEHOLDERS)
def test_placeholder_is_rejected_bare_or_in_an_object(value):
    for result in value, {"customer_id": value}:
        with pytest.raises(SignInRejected, match="has no id"):
            extract_customer_id(result, "customer_id")


@pytest.mark.parametrize("value", ["alice", "introuvable", "OK", 404, "401", "验证码错误1"])
def test_value_that_could_be_a_status_code_is_accepted_only_in_an_object(value):
    with pytest.raises(SignInRejected, match="could be a status code"):
        extract_customer_id(value, "customer_id")
    assert extract_customer_id({"customer_id": value}, "customer_id") == str(value)


@pytest.mark.parametrize("fields", NEGATIVE_FIELDS)
def test_field_that_does_not_confirm_rejects_the_id(fields):
    with pytest.raises(SignInRejected, match="does not confirm"):
        extract_customer_id({"customer_id": "c9"} | fields, "customer_id")


@pytest.mark.parametrize("fields", NEUTRAL_FIELDS)
def test_other_fields_keep_the_id(fields):
    assert extract_customer_id({"customer_id": "c9"} | fields, "customer_id") == "c9"


@pytest.mark.parametrize(
    "result",
    ["not_found", 0, {"customer_id": "c9", "verified": False}, {"a": "x" * 90_000, "done": False}],
)
def test_rejected_guest_gets_no_personal_tool_and_the_model_no_account(result):
    chat = guest()
    chat.results["who", "eve"] = ToolResult("ok", json.dumps(result))
    chat.turn("I am eve", who("eve"))
    assert "Not signed in" in chat.told[0] and "c9" not in str(chat.rig.shown[-1])
    chat.say("where is my order")
    assert "get_order" not in chat.rig.offered
    assert {call.customer_id for call in chat.rig.tool_calls} == {None}
