"""From a page's markup to paragraphs of plain text, with the places of their links.

Pages with links: a MediaWiki XML dump, or WikiExtractor's output. One page is held at a time.
"""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

from spanbert_lite.formats.files import SURROGATE, CutShortError, Line, parse_json_lines, read_lines
from spanbert_lite.formats.findings import UnreadableError
from spanbert_lite.report import InputError

# While text is tidied, a link stands in it as OPEN target MIDDLE anchor CLOSE.
_OPEN, _MIDDLE, _CLOSE, _LIST = "\ue000\ue001\ue002\ue003"
_OURS = re.compile("[\ue000-\ue003]")
_MARKED = re.compile("\ue000([^\ue000-\ue002]*)\ue001([^\ue000-\ue002]*)\ue002")
_HTML_LINK = re.compile(r'<a\s+href="([^"<>]*)"[^<>]*>(.*?)</a>')
_HTML_TAG = re.compile(r"</?[a-zA-Z]\w*(\s[^<>]*=[^<>]*)?\s*/?>")
_UNCLOSED = re.compile(r"\{\{|\}\}|\[\[|\]\]|\{\||\|\}|<!--|<ref\b|<a\s+href")
_NOT_PROSE = re.compile(rf"\s*([{_LIST}*#;:|!]|==|(Image|File):)")
_HOLES = re.compile(r"\s*\([\s,;:]*\)|(?<=\()[\s,;]+|\s+(?=[,.;](\s|$))")  # left by templates
_PICTURES = re.compile(r"(?i:file|image|category|media)\s*:|[a-z]{2,3}(-[a-z]+)*:\S|simple:")
_OTHER_SPACES = re.compile(r"(?i)(wikt|wiktionary|wikipedia|wp|help|portal|template|s|w)?:")
_INLINE = {"b", "i", "u", "em", "strong", "small", "big", "sub", "sup", "span", "font", "abbr"}
_INLINE |= {"nowiki", "blockquote", "div", "center", "p", "code", "tt", "cite", "onlyinclude"}
BROKEN = "page of broken markup"


class Link(NamedTuple):
    start: int  # its anchor is text[start:end]
    end: int
    target: str


@dataclass(frozen=True)
class Linked:
    text: str
    links: tuple[Link, ...] = ()


def page_title(target: str) -> str:
    """`alder_River#Course` and `Alder River` name one page."""
    title = " ".join(target.partition("#")[0].replace("_", " ").split())
    return title[:1].upper() + title[1:]


def from_wikitext(source: str) -> list[Linked]:
    """Prose only: no templates, tables, lists, headings, footnotes or pictures."""
    import mwparserfromhell

    source = re.sub("'{2,}|__[A-Z]+__", "", _OURS.sub("", source))  # bold, italics, __TOC__
    source = re.sub(r"(\[\[[^\[\]:|]+)\]\]([a-z]+)", _with_trail, source)
    source = re.sub(r"(\[\[[^\[\]:|]+\|[^\[\]]+)\]\]([a-z]+)", r"\1\2]]", source)
    try:
        text = "".join(_plain(mwparserfromhell.parse(source, skip_style_tags=True)))
    except (mwparserfromhell.parser.ParserError, RecursionError):
        raise UnreadableError(BROKEN) from None
    lines = [line for line in text.split("\n") if not _NOT_PROSE.match(line)]
    if _UNCLOSED.search(text):  # what the parser could not close, it has passed on as text
        raise UnreadableError(BROKEN)
    return _paragraphs(lines)


def _with_trail(link: re.Match[str]) -> str:
    """The anchor of [[island]]s is "islands"."""
    return f"{link[1]}|{link[1][2:]}{link[2]}]]"


def _plain(code: Any, links: bool = True) -> Iterator[str]:
    for node in code.nodes:
        kind = type(node).__name__
        if kind == "Text":
            yield node.value
        elif kind == "HTMLEntity":
            yield _OURS.sub("", html.unescape(str(node)))
        elif kind == "Heading":
            yield "\n"
        elif kind == "ExternalLink" and node.title:
            yield from _plain(node.title, links=False)
        elif kind == "Wikilink" and not _PICTURES.match(target := str(node.title).strip()):
            anchor = "".join(_plain(node.text or node.title, links=False)).lstrip(":")
            is_article = links and not _OTHER_SPACES.match(target) and "{" not in target
            yield _marked(html.unescape(target), anchor) if is_article else anchor
        elif kind == "Tag":
            name = str(node.tag).lower()
            if name in _INLINE and node.contents:
                yield from _plain(node.contents, links)
            yield _LIST if name in ("li", "dt", "dd") else " " * (name == "br")


def from_extracted(source: str) -> list[Linked]:
    """WikiExtractor's text, whose links are <a href="Lake%20Sefa">…</a>, escaped or not."""

    def link(found: re.Match[str]) -> str:
        return _marked(unquote(html.unescape(found[1])), found[2])

    text = _HTML_LINK.sub(link, _OURS.sub("", html.unescape(source)))
    if _UNCLOSED.search(text):
        raise UnreadableError(BROKEN)
    return _paragraphs(html.unescape(text).split("\n"))


def _marked(target: str, anchor: str) -> str:
    words = " ".join(anchor.split())
    before, after = " " * anchor[:1].isspace(), " " * anchor[-1:].isspace()
    target = _OURS.sub("", page_title(target)).encode(errors="replace").hex()  # safe from tidying
    return f"{before}{_OPEN}{target}{_MIDDLE}{words}{_CLOSE}{after}" if words else anchor


def _paragraphs(lines: list[str]) -> list[Linked]:
    paragraphs = []
    for line in lines:
        line = _HOLES.sub("", " ".join(_HTML_TAG.sub(" ", line).split()))
        text, links = "", []
        parts = _MARKED.split(line)  # text, target, anchor, text, …
        for before, target, anchor in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
            text = _joined(text, before + " " * anchor.startswith(" "))
            start, text = len(text), text + anchor.strip()
            if len(text) > start:
                links.append(Link(start, len(text), bytes.fromhex(target).decode()))
        if text := _joined(text, parts[-1]).rstrip():
            paragraphs.append(Linked(text, tuple(links)))
    return paragraphs


def _joined(text: str, more: str) -> str:
    """With no space at the start, and never two in a row."""
    more = re.sub(" +", " ", _OURS.sub("", more))
    return text + (more.lstrip() if text[-1:] in ("", " ") else more)


CUT_SHORT = "file cut short"
_REDIRECT = re.compile(r"\s*#REDIRECT\s*:?\s*\[\[([^\]|]+)", re.IGNORECASE)
_DISAMBIGUATION = re.compile(r"\{\{\s*(disambig\w*|dab|hndis|geodis)\s*[|}]", re.IGNORECASE)
_LISTS_MEANINGS = re.compile(r"\b(may|can|might)( also)? (refer to|mean|stand for):?$")


@dataclass(frozen=True)
class Page:
    """An article, a redirect, or something that was dropped."""

    line: int
    title: str = ""
    paragraphs: tuple[Linked, ...] = ()
    redirect: str = ""
    dropped: str = ""  # why


def read_pages(path: Path) -> Iterator[Page]:
    """A file that stops early gives its whole pages, and then one that is dropped as CUT_SHORT."""
    try:
        lines = dropwhile(lambda line: not line[1].strip(), read_lines(path))
        first = next(lines, (1, ""))
        opening, everything = first[1].lstrip(), chain([first], lines)
        if re.match(r"<doc[\s>]", opening):
            yield from _elements(everything, "doc", _document)
        elif opening.startswith("{"):
            yield from _json_pages(path, everything)
        elif re.match(r"<(\?xml|mediawiki|xml|page)\b", opening):
            yield from _elements(everything, "page", _dump_page)
        else:
            raise InputError(
                "is neither a MediaWiki XML dump nor WikiExtractor's output. For your own text, "
                'write JSONL with a title and a text, and links as <a href="Title">anchor</a>.',
                path,
            )
    except CutShortError as error:
        yield Page(error.line, dropped=CUT_SHORT)


def _elements(lines: Iterable[Line], tag: str, parse: Callable[[int, str], Page]) -> Iterator[Page]:
    """Each element is parsed alone, so that a bad one spoils no other."""
    edges, opened, parts, number = re.compile(rf"(<{tag}(?=[\s>])|</{tag}>)"), 0, [], 0
    in_dump = False
    for number, line in lines:
        for part in edges.split(f"{line}\n"):
            if part == f"<{tag}":
                if opened:
                    yield Page(opened, dropped=BROKEN)
                opened, parts = number, [part]
            elif opened:
                parts.append(part)
                if part == f"</{tag}>":
                    yield parse(opened, "".join(parts))
                    opened = 0
            else:
                in_dump = (in_dump or "<mediawiki" in part) and "</mediawiki>" not in part
    if opened or in_dump:
        yield Page(opened or number, dropped=CUT_SHORT)


def _dump_page(line: int, xml: str) -> Page:
    try:
        page = ElementTree.fromstring(xml)
    except ElementTree.ParseError:
        return Page(line, dropped=BROKEN)
    title = page_title(page.findtext("title", ""))
    source = ["", *(text.text or "" for text in page.iter("text"))][-1]  # the latest revision
    if page.findtext("ns", "0").strip() != "0":
        return Page(line, title, dropped="page that is no article")
    redirect, written = page.find("redirect"), _REDIRECT.match(source)
    if target := (redirect is not None and redirect.get("title")) or (written and written[1]):
        return Page(line, title, redirect=page_title(target))
    if _DISAMBIGUATION.search(source):
        return Page(line, title, dropped="disambiguation page")
    return _article(line, title, source, from_wikitext)


def _document(line: int, element: str) -> Page:
    header, _, body = element.removesuffix("</doc>").partition("\n")
    title = html.unescape(found[1]) if (found := re.search('title="(.*)"', header)) else ""
    return _article(line, page_title(title), body, from_extracted)


def _json_pages(path: Path, lines: Iterable[Line]) -> Iterator[Page]:
    unread = 0  # a bad line is a broken page, unless it is the last
    for line in filter(lambda line: line[1].strip(), lines):
        if unread:
            yield Page(unread, dropped=BROKEN)
        try:
            [(number, record)], unread = parse_json_lines(path, [line]), 0
        except InputError:
            unread = line[0]
            continue
        title, text = record.get("title"), record.get("text")
        if not (isinstance(title, str) and isinstance(text, str)):
            raise InputError(f"needs a title and a text. It has {list(record)[:10]}.", path, number)
        if SURROGATE.search(title + text):
            yield Page(number, dropped=BROKEN)
        else:
            yield _article(number, page_title(title), text, from_extracted)
    if unread:
        yield Page(unread, dropped=CUT_SHORT)


def _article(line: int, title: str, source: str, convert: Callable[[str], list[Linked]]) -> Page:
    try:
        paragraphs = convert(source)
    except UnreadableError as error:
        return Page(line, title, dropped=str(error))
    if paragraphs and page_title(paragraphs[0].text) == title:  # WikiExtractor repeats it
        paragraphs = paragraphs[1:]
    if not (title and paragraphs):
        return Page(line, title, dropped="page with no prose or no title")
    if title.endswith("(disambiguation)") or _LISTS_MEANINGS.search(paragraphs[0].text):
        return Page(line, title, dropped="disambiguation page")
    return Page(line, title, tuple(paragraphs))
