"""Tables of questions and answers, as helpdesks export them. Only what is public is read."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from tiergate.core.errors import TiergateError
from tiergate.rows import Row, read_rows, text_in
from tiergate.rows.row import column_names
from tiergate.text.characters import fold


def _names(listing: str) -> tuple[str, ...]:
    """A name of two words is written with a space, a hyphen or an underscore, or as one word."""
    spellings = (name.replace("_", gap) for name in listing.split() for gap in ("_", " ", "-", ""))
    return tuple(dict.fromkeys(spellings))


# Each in order of preference: Intercom's description is a summary, and Freshdesk's is the answer.
_QUESTION = _names("""
    question questions title article_title article_name subject name q 标准问题 标准问 标准问法
    问题 问题标题 问题名称 知识标题 文章标题 标题 问 問題 標題
""")
_ANSWER = _names("""
    answer answers body article_body html_body body_html content article_content text article_text
    description description_text a 标准答案 答案 答案内容 问题答案 回答 回复 回复内容 知识内容
    文章内容 内容 正文 答 內容 回覆
""")
_OTHER_WORDINGS = _names("""
    similar_questions keywords tags labels label_names 相似问题 相似问 相似问法 扩展问 扩展问题
    关键词 标签
""")
_ID = _names("id article_id 编号 知识id")

_YES, _NO = _names("true yes y 1 是"), _names("false no n 0 否")
_OPEN = _names("""
    published public live active enabled online approved visible everyone all all_users anyone
    external customers 已发布 发布 启用 已启用 生效 已生效 生效中 有效 上线 已上线 正常 公开 对外
    外部 所有人 全部
""")
_CLOSED = _names("""
    draft not_published unpublished archived deleted disabled inactive hidden private internal
    pending in_review review in_progress expired agents agents_only agents_and_admins staff admins
    signed_in_users logged_in_users 草稿 未发布 停用 已停用 禁用 已禁用 未启用 失效 已失效 未生效
    无效 下线 已下线 过期 已过期 待审核 审核中 已删除 已归档 内部 仅内部 对内 私有 仅客服 客服可见
""")
# For each column that says who may read a row: the values that mean everyone, and the others.
_ACCESS = {
    **dict.fromkeys(
        _names("draft is_draft internal is_internal private archived hidden 草稿 是否内部"),
        (_NO, _YES + _CLOSED),
    ),
    **dict.fromkeys(
        _names("published is_published public is_public enabled active 是否启用 是否发布 是否公开"),
        (_YES + _OPEN, _NO + _CLOSED),
    ),
    **dict.fromkeys(
        _names("""
            status state article_status visibility folder_visibility visible_to audience
            user_segment
            状态 发布状态 生效状态 启用状态 知识状态 可见范围 可见性 狀態
        """),
        (_OPEN, _CLOSED),
    ),
}
_FRESHDESK_CODES = {
    "status": (("2",), ("1",)),
    **dict.fromkeys(_names("visibility folder_visibility"), (("1",), tuple("234567"))),
}
_ZENDESK_SEGMENTS = _names("user_segment_id user_segment_ids")
_API_WRAPPERS = ("articles", "article", "data", "items", "results")


class Article(NamedTuple):
    id: str
    question: str
    answer: str
    other_wordings: str


def articles_in(path: Path, encoding: str) -> Iterator[Article]:
    """A row with an `id` and a `text` needs no question."""
    rows = _api_rows(path, encoding) or read_rows(path, [(*_QUESTION, "id"), _ANSWER], encoding)
    columns = {name for row in rows for name in row.fields}
    has_question = not columns.isdisjoint(_QUESTION) or {"id", "text"} <= columns
    if not has_question or columns.isdisjoint(_ANSWER):
        found = ", ".join(repr(name[:30]) for name in sorted(columns)[:8])
        raise TiergateError(f"{path}: expected a question and an answer; found {found}")
    for row in rows:
        if (answer := _first(path, row, _ANSWER)) and _is_public(path, row):
            wordings = " ".join(str(row.fields.get(name) or "") for name in _OTHER_WORDINGS)
            wordings = wordings.encode(errors="replace").decode()  # JSON can hold half an emoji.
            question = _first(path, row, _QUESTION)
            yield Article(_first(path, row, _ID), question, answer, wordings.strip())


def _api_rows(path: Path, encoding: str) -> list[Row]:
    """The articles of a saved API response, which wraps them in an object or two."""
    found = None
    if path.suffix.lower() == ".json":
        with suppress(ValueError, LookupError, RecursionError):  # `read_rows` names the fault.
            found = msgspec.json.decode(path.read_text(encoding))
    if not isinstance(found, dict):
        return []
    while isinstance(found, dict):
        inner = (found[name] for name in _API_WRAPPERS if isinstance(found.get(name), dict | list))
        found = next(inner, [found])
    if not (isinstance(found, list) and all(isinstance(item, dict) for item in found)):
        return []
    named = (zip(column_names(item), item.values(), strict=True) for item in found)
    return [Row(1, {k: v for k, v in fields if v not in (None, "")}) for fields in named]


def _first(path: Path, row: Row, names: tuple[str, ...]) -> str:
    return next((text_in(path, row, name) for name in names if name in row.fields), "")


def _is_public(path: Path, row: Row) -> bool:
    if any(row.fields.get(name) not in (None, [], "[]", "null") for name in _ZENDESK_SEGMENTS):
        return False
    is_freshdesk = "description" in row.fields
    for column in filter(_ACCESS.__contains__, row.fields):
        value = " ".join(fold(text_in(path, row, column)).removesuffix(".0").split())
        public, closed = _ACCESS[column]
        if is_freshdesk and value.isdigit():
            public, closed = _FRESHDESK_CODES.get(column, (public, closed))
        if value in closed:
            return False
        if value not in public:
            raise TiergateError(
                f"{path}, line {row.line}: {column!r} is {value[:30]!r}, which does not say "
                f"whether customers may read the row; write {public[0]} or {closed[0]}"
            )
    return True
