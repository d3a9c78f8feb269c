"""Keys as they come from the environment, a tenant's rate, and what a door keeps."""

import pytest

from tiergate.core.errors import TiergateError
from tiergate.core.events import Reply
from tiergate.door.history import History, open_scratch_database
from tiergate.door.keys import Keys
from tiergate.door.refusals import Refused
from tiergate.door.tenant_limits import Throttle
from tiergate.kafka.tail import Fetched
from tiergate.settings import load_settings
from tiergate.settings.serve import Serve

OLD, NEW = "the-old-key-0123456789", "12345678901234567890"


@pytest.fixture
def keys(tmp_path, monkeypatch):
    def load(*tenants, written="", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"TIERGATE_SERVE__KEYS{name}", value)
        tables = [f'[tenants.{tenant}]\npack = "pack"' for tenant in tenants]
        (file := tmp_path / "tiergate.toml").write_text("\n".join([written, *tables]))
        return Keys(load_settings(file))

    return load


def test_a_variable_finds_a_tenant_with_capitals_and_hyphens_and_holds_two_keys(keys):
    both = keys("Shop-EU", "other", __SHOP_EU=f"{OLD}, {NEW}")
    assert both.tenant_of(f"Bearer {OLD}") == both.tenant_of(f"bearer {NEW}") == "Shop-EU"


def test_without_a_table_of_tenants_a_name_is_in_lower_case_unless_json_spells_it(keys):
    assert keys(__SHOP_EU=NEW).tenants == ["shop_eu"]
    assert "上海-Shop" in keys(**{"": f'{{"上海-Shop": "{OLD}"}}'}).tenants


@pytest.mark.parametrize(
    "header", ["", "Bearer", f"Basic {OLD}", f"Bearer {OLD}x", "Bearer \udcff"]
)
def test_any_other_header_is_refused(keys, header):
    with pytest.raises(Refused) as raised:
        keys(__DEFAULT=OLD).tenant_of(header)
    assert raised.value.status == 401


@pytest.mark.parametrize(
    ("tenants", "options", "cause"),
    [
        ((), {"written": "sandbox = true"}, "export TIERGATE_SERVE__KEYS__DEFAULT="),
        (("Shop-EU",), {}, "export TIERGATE_SERVE__KEYS__SHOP_EU="),
        ((), {"__DEFAULT": "short"}, "at least 16"),
        ((), {"__DEFAULT": f"{OLD},"}, "at least 16"),
        ((), {"__A": OLD, "__B": OLD}, "the same key"),
        (("shop",), {"__SHPO": OLD}, "none of the tenants"),
        (("a-b", "a_b"), {"__A_B": OLD}, "a-b or a_b"),
        ((), {"written": f'serve.keys.a = "{OLD}"'}, "only from the environment"),
    ],
)
def test_a_door_does_not_start_without_good_keys(keys, tenants, options, cause):
    with pytest.raises(TiergateError, match=cause) as raised:
        keys(*tenants, **options)
    assert OLD not in str(raised.value)


def test_a_tenants_rate_allows_a_seconds_worth_at_once_and_then_refills():
    allowance = Throttle(Serve(requests_per_second=2))

    def is_admitted(now):
        try:
            with allowance.call(now):
                return True
        except Refused:
            return False

    admitted = [is_admitted(now) for now in (100, 100, 100, 100.5, 100.5)]
    assert admitted == [True, True, False, True, False]


def test_a_reply_from_a_second_attempt_is_no_second_event_and_old_events_go():
    history = History(open_scratch_database())
    for offset, (id, correlation) in enumerate([("1", "a"), ("1", "a"), ("1", "b"), ("2", None)]):
        names = {"id": id, "tenant": "shop", "conversation_id": "c", "correlation_id": correlation}
        reply = Reply(**names, attempt=str(offset), text="hi", source="faq")
        history.note(Fetched("replies", 0, offset, offset, None, None), reply)
    assert [event.offset for event in history.page("shop", "c", after=0)] == [0, 2, 3]
    history.expire(before=3)
    assert [event.offset for event in history.page("shop", "c", after=0)] == [3]
