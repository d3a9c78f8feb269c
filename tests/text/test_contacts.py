"""The examples are model-written."""

import phonenumbers
import pytest

from tiergate.text.contacts import contacts_in, may_hold_a_contact
from tiergate.text.normalise import normalise

CONTACTS = [
    ("我的手机号{}请改一下", "13812345678"),
    ("张三{}北京市朝阳区", "138 1234 5678"),
    ("订单号20270102002，{}。", "138-1234-5678"),
    ("查订单 {}", "１３８１２３４５６７８"),
    ("打{}", "一三八一二三四五六七八"),
    ("20270102002 {} 100020", "13812345678"),
    ("2027-01-02 {} 3件", "+86 138 1234 5678"),
    ("就是{}", "008613812345678"),
    ("家里是{}", "010-62345678"),
    ("用({})吧", "0755 8234 5678"),
    ("座机{}", "62345678"),
    ("it's {}.", "(415) 555-2671"),
    ("94107 {}", "415.555.2671"),
    ("try {} after 5", "4155552671"),
    ("order 20270102002, {}", "1-800-555-0199"),
    ("use {} instead", "555-123-4567"),
    ("my number is {}", "555-0100"),
    ("on {} please", "+1 (415) 555-2671"),
    ("SW1A 1AA {}", "07700 900123"),
    ("{} 10am", "020 7946 0958"),
    ("try {}", "+44 (0)20 7946 0958"),
    ("au {}", "06 12 34 56 78"),
    ("unter {}", "+49 30/901820"),
    ('{{"id":7,"phone_number":{}}}', "5551234567"),
    ('{{"note":"\\u53f7{}\\n"}}', "13812345678"),
    ("¿Dónde está mi pedido? Mi móvil es {}", "612 345 678"),
    ("28013 {}, gracias", "612 34 56 78"),
    ("avísame al {}", "612345678"),
    ("pode ser {}?", "(11) 91234-5678"),
    ("meu celular é {}", "91234-5678"),
    ("to my account {} instead?", "GB82 WEST 1234 5698 7654 32"),
    ("IBAN:{}.", "de89370400440532013000"),
    ("en 2027 al {} por favor", "ES91 2100 0418 4502 0005 1332"),
    ("退到{}谢谢", "FR14 2004 1010 0505 0001 3M02 606"),
    ("one digit short: {} ok", "NL91 ABNA 0417 1643 0"),
    ("Write to {}.", "Mia.O'Neil+shop@mail.example.co.uk"),
    ("邮箱是{}谢谢", "13812345678@163.com"),
    ("发到{}。", "ｌｉ＠ｑｑ．ｃｏｍ"),
    ("我的邮箱是{}，谢谢", "张三@例子.中国"),
    ("<{}>", "josé@correo.es"),
    ("it is {} thanks", "mia @ example.com"),
    ("it is {} thanks", "mia@gmail"),
    ("https://shop.test/?to={}&x=1", "mia%40example.com"),
    ('{{"given":"mail:\\n{}"}}', "mia@example.org"),
]


def found_in(text):
    contacts = contacts_in(text) if may_hold_a_contact(text) else []
    return [text[each.start : each.end] for each in contacts]


@pytest.mark.parametrize(("around", "contact"), CONTACTS)
def test_a_contact_is_found_whole(around, contact):
    assert found_in(around.format(contact)) == [contact]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Write to mia.li@my-shop.co.uk, today", "write to today"),
        ("邮箱是li_3@163.com，改一下", "邮箱是改一下"),
        ("Try +1 (415) 555-2671 or (020) 7946 0958!", "try or"),
        ("地址不变，138-1234-5678，张三", "地址不变张三"),
    ],
)
def test_contacts_are_found_in_normalised_text(text, left):
    text = normalise(text)
    for contact in found_in(text):
        text = text.replace(contact, "")
    assert " ".join(text.split()) == left


@pytest.mark.parametrize(
    "text",
    [
        "where is 20270102002",
        "订单20270102002和20270102003到哪了",
        "item 4155552671, order #W4155552, tracking number: 415555267112",
        '{"item_id":"4155552671","item_ids":["2125552671","3125552671"],"6465552671":{"a":1}}',
        "SF1381234567890 and 1Z999AA10123456784",
        "¥1,299.00, $4155552671 or 1381234.5678",
        "from 2027-01-02 10:30 to 04.01.2027 11:45, call on 2027-01-04",
        "sizes 36 37 38 39 40 41",
        "2 @ $5, meet @ 5pm, thanks @support",
        "Front desk @ Hilton Irvine, CA 92612",
        'mi pedido es 612345678, {"id":612345678,"total_cents":612345678}',
        "2024-2025, 6000-7000 or 94107-1234, at10 pm tomorrow or the day after",
    ],
)
def test_orders_prices_and_dates_are_no_contacts(text):
    assert found_in(text) == []


REGIONS = "AR AU BR CL CO DE DK EG ES FR GR HK ID IN IT JP KR MX NG NO PH PL PT RU SG TR"


@pytest.mark.parametrize("region", REGIONS.split())
def test_mobile_number_in_national_format_is_found_with_no_label(region):
    number = phonenumbers.example_number_for_type(region, phonenumbers.PhoneNumberType.MOBILE)
    written = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
    assert found_in(f"ok, {written}.") == [written]
