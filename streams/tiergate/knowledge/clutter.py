"""Takes out of a web page all that is not its article: navigation, scripts and hidden text."""

import re
from contextlib import suppress

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

_NEVER_TEXT = """
    script, style, noscript, template, svg, canvas, iframe, object, video, audio, select, textarea,
    dialog, del, s, strike, rt, nav, footer, button:not([aria-controls], [aria-expanded], h2 *,
    h3 *, h4 *, h5 *, summary *), [role=navigation], [role=banner], [role=contentinfo],
    [role=search], [role=dialog], [role=complementary], a.headerlink
"""
_AROUND_THE_ARTICLE = "header:not(main *, article *, section *), aside:not(article *)"
_FURNITURE = re.compile(
    r"(?:(?:site|page|main|top|global|article|side)[-_]?)?"
    r"(?:nav|navbar|navigation|menu|breadcrumbs?|sidebar|footer|toc|comments|votes|share|relatives)"
    r"|(?:cookies?|consent)[-_](?:banner|bar|notice|consent)|(?:related|recent)[-_]articles"
    r"|skip[-_](?:link|navigation)",
    re.IGNORECASE,
).fullmatch
# Tailwind and Bootstrap hide a thing on phones by hiding it everywhere, then showing it again.
_HIDDEN = """
    [hidden]:not([hidden=until-found]), [aria-hidden=true], .hide, .invisible, .sr-only,
    .visually-hidden, .hidden:not([class*=':block'], [class*=':flex'], [class*=':grid']),
    .d-none:not([class*='-block'], [class*='-flex'])
"""
_HIDES = re.compile(
    r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden|color\s*:\s*transparent"
    r"|(?:font-size|opacity)\s*:\s*0(?![.\d])|(?:left|top|text-indent)\s*:\s*-\d{4})",
    re.IGNORECASE,
).search
_STYLE_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)


def content_of(page: LexborHTMLParser) -> LexborNode | None:
    """The node that holds the article. Changes the page."""
    _remove(_hidden(page))
    _remove(page.css(_NEVER_TEXT))
    named = [node for node in page.css("body [class], body [id]") if _is_furniture(node)]
    around = [*page.css(_AROUND_THE_ARTICLE), *named]
    _remove([node for node in around if not _holds_the_article(node)])
    _remove([node for node in page.css("ul, ol") if _is_a_menu(node)])
    marked = [node for node in page.css("main, [role=main]") if node.text().strip()]
    return marked[0] if marked else page.body


def _remove(nodes: list[LexborNode]) -> None:
    for node in {node.mem_id: node for node in nodes}.values():
        # Not recursive, which would free nodes that are further on in the list.
        node.decompose(recursive=False)


def _hidden(page: LexborHTMLParser) -> list[LexborNode]:
    """What no reader sees. An answer that a click on its question unfolds is not among it."""
    hidden = page.css(_HIDDEN)
    hidden += [node for node in page.css("[style]") if _HIDES(node.attributes["style"] or "")]
    for sheet in page.css("style:not([media=print])"):
        for selector in _hiding_selectors(sheet.text()):
            with suppress(SelectolaxError):  # A browser too skips a rule that it cannot parse.
                hidden += page.css(selector)
    panels = {
        name
        for opener in page.css("[aria-controls]")
        for name in (opener.attributes["aria-controls"] or "").split()
    }
    return [node for node in hidden if node.id not in panels and node.tag not in ("html", "body")]


def _hiding_selectors(sheet: str) -> list[str]:
    """Rules inside @media are passed over: they hide things only in print or on some screens."""
    selectors, opened = [], []
    pieces = re.split("([{}])", _STYLE_COMMENT.sub("", sheet))
    for text, brace in zip(pieces[::2], pieces[1::2], strict=False):
        if brace == "{":
            opened.append(text.rpartition(";")[2].strip())
        elif opened and (selector := opened.pop()) and not opened and _HIDES(text):
            selectors.append(selector)
    return selectors


def _is_furniture(node: LexborNode) -> bool:
    names = f"{node.attributes.get('class') or ''} {node.id or ''}".split()
    # A heading's id is made from its words, and "Navigation" may be what a section is about.
    is_section = node.tag in ("h2", "h3", "h4", "h5", "h6")
    return not is_section and any(map(_FURNITURE, names))


def _holds_the_article(node: LexborNode) -> bool:
    return node.css_first("main, [role=main], h1:not(:has(a, img))") is not None


def _is_a_menu(listing: LexborNode) -> bool:
    """A list of nothing but links within the site, such as a table of contents."""
    links = listing.css("a[href]:not([href^=http], [href^=mailto], [href^=tel])")
    linked = sum(len("".join(link.text().split())) for link in links)
    return len(links) > 2 and linked >= 0.9 * len("".join(listing.text().split()))
