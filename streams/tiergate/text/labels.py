"""Words that say what the number after them is, in common languages. The lists are model-written.

Each constant is a regular expression for text that `fold_for_labels` has mapped.
"""

import unicodedata

from tiergate.text.characters import fold


def fold_for_labels(character: str) -> str:
    """Map a character to at most one: an ASCII digit, or lower case with no Latin accent."""
    if (digit := unicodedata.digit(character, None)) is not None:
        return str(digit)
    if unicodedata.category(character) in ("Mn", "Me"):
        return ""
    folded = fold(character)[:1]
    base = unicodedata.normalize("NFD", folded)[:1]
    return base if base.isascii() else folded


def _build_alternation(words: str) -> str:
    """`words` are separated by white space, and `_` in a word stands for a space."""
    folded = {"".join(map(fold_for_labels, word)).replace("_", " ") for word in words.split()}
    return "|".join(sorted(folded, key=lambda word: (-len(word), word)))


ORDER_LABELS = _build_alternation("""
    order tracking parcel shipment waybill invoice ref reference transaction serial imei sku item
    product booking reservation
    pedido orden seguimiento rastreo envío guía paquete factura referencia reserva artículo
    encomenda rastreio rastreamento fatura commande colis suivi facture article
    bestellung bestell auftrag sendung paket rechnung referenz buchung artikel
    ordine spedizione tracciamento fattura bestelling bestel zending factuur beställning ordre
    zamówienie zamówienia przesyłki objednávka objednávky comanda comenzii sipariş siparişim takip
    pesanan resi đơn_hàng заказ заказа замовлення трек παραγγελία παραγγελίας
    طلب طلبي طلبية הזמנה ऑर्डर คำสั่งซื้อ 注文 追跡 伝票 주문 운송장 单 商品 型号 货号
""")
CARD_LABELS = _build_alternation("""
    tarjeta carte karte karten cartão carta kaart karty kart kartu карта карты карту
    بطاقة カード 카드
""")
CODE_LABELS = _build_alternation("""
    código_de_seguridad código_de_segurança cryptogramme code_de_sécurité prüfnummer prüfziffer
    sicherheitscode codice_di_sicurezza beveiligingscode セキュリティコード 보안코드
""")
EXPIRY_LABELS = _build_alternation("""
    caducidad caduca vencimiento vence validade vencimento validité gültig_bis ablaufdatum
    scadenza vervaldatum срок_действия 有効期限 유효기간
""")
PHONE_LABELS = _build_alternation("""
    móvil celular cel teléfono telefone telemóvel fone zap llámame llamar ligue portable
    téléphone appelez handy mobil telefon rufnummer cellulare telefoon mobiel komórka
    mi_número meu_número mon_numéro meine_nummer mio_numero телефон тел هاتف جوال फोन मोबाइल
    電話 携帯 전화 휴대폰 연락처
""")
# What may stand between a label and its number: "number", "is", "my".
_CONNECTOR_WORDS = _build_alternation("""
    número numer nummer snummer numarası numaram nomor nro n ° núm es est é è ist lautet är er
    el le de al au saya adalah là số номер это رقم هو नंबर 番号 は 번호 는 은
""")
# A Latin connector must end its word: the E of passport E12345678 is none.
CONNECTORS = rf"(?:{_CONNECTOR_WORDS})(?!(?<=[a-z])[a-z\d])"
