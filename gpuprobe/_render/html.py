"""Renders a view as HTML for a notebook."""

from html import escape
from itertools import cycle, islice

from gpuprobe._render import blocks
from gpuprobe._render.blocks import Bar, Block, Cell, Styled, Table, printable

# Text keeps the page's own colour and tints are translucent, so light and dark themes both work.
# Styles are inline because notebooks strip <style> from output they do not trust.
_BADGE = "padding:1px 7px;border-radius:4px;font-weight:600;background:"
_STYLES = {
    "good": _BADGE + "rgba(46,160,67,.3)",
    "warn": _BADGE + "rgba(210,153,34,.35)",
    "bad": _BADGE + "rgba(248,81,73,.35)",
    "dim": "opacity:.75;white-space:pre-wrap",  # a label may be indented
    "strong": "font-weight:600",
    "code": "font-family:monospace",
}
_PART_COLOURS = (
    "#8c8c8c",
    "#4c8dd6",
    "#e8710a",
    "#3fa45b",
    "#c561c9",
    "#d6b02c",
    "#2fb5b5",
    "#d9534f",
)
_CELL = "padding:3px 14px 3px 0;vertical-align:top;border:0;border-bottom:1px solid rgba(128,128,128,.25)"
_TABLE = "border-collapse:collapse;margin:4px 0 10px;color:inherit;table-layout:auto"
_LOAD_NOTHING = "default-src 'none'; style-src 'unsafe-inline'"
_PAGE = "font:15px/1.5 system-ui,sans-serif;max-width:1060px;margin:2em auto;padding:0 1em"


def render(view: list[Block]) -> str:
    # The classes keep MathJax from reading a pair of dollar signs in a name as a formula.
    return f'<div class="gpuprobe tex2jax_ignore mathjax_ignore">{"".join(map(_block, view))}</div>'


def page(title: str, view: list[Block]) -> str:
    """Return a whole document, which needs no other file and may load none."""
    return (
        '<!doctype html>\n<html lang="en" style="color-scheme:light dark"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{_LOAD_NOTHING}">'
        f"<title>{escape(printable(title))}</title></head>\n"
        f'<body style="{_PAGE}">{render(view)}</body></html>\n'
    )


def _inline(cell: Cell) -> str:
    if isinstance(cell, Bar):
        return (
            '<div style="width:160px;height:.9em;margin-top:.2em;background:rgba(128,128,128,.25)">'
            f'<div style="width:{cell.share:.1%};height:100%;background:#4c8dd6"></div></div>'
        )
    if isinstance(cell, Styled):
        return f'<span style="{_STYLES[cell.style]}">{_inline(cell.text)}</span>'
    return "&ndash;" if cell is None else escape(printable(cell))


def _row(cells: list[Cell], numeric: set[int], tag: str = "td") -> str:
    inner = "".join(
        f'<{tag} style="{_CELL};text-align:{"right" if column in numeric else "left"}">'
        f"{_inline(cell)}</{tag}>"
        for column, cell in enumerate(cells)
    )
    return f'<tr style="background:none">{inner}</tr>'


def _stack(stack: blocks.Stack) -> str:
    colours = [*islice(cycle(_PART_COLOURS), len(stack.parts) - 1), "rgba(128,128,128,.25)"]
    bar = legend = ""
    for colour, (label, amount, amount_text) in zip(colours, stack.parts, strict=True):
        bar += f'<div style="width:{amount / stack.total:.2%};background:{colour}"></div>'
        swatch = f'<span style="padding:0 .5em;margin-right:.6em;background:{colour}"></span>'
        legend += _row([label, amount_text], {1}).replace('left">', f'left">{swatch}', 1)
    return (
        f'<div style="display:flex;max-width:640px;height:1.5em;margin:6px 0">{bar}</div>'
        f'<table style="{_TABLE}">{legend}</table>'
    )


def _block(block: Block) -> str:
    if isinstance(block, blocks.Heading):
        title, remark = Styled(block.text, "strong"), Styled(block.remark, "dim")
        return f'<div style="margin-top:12px">{_inline(title)}&ensp;{_inline(remark)}</div>'
    if isinstance(block, blocks.Fields):
        rows = (
            _row([Styled(label, "dim") if isinstance(label, str) else label, value], set())
            for label, value in block.rows
        )
        return f'<table style="{_TABLE}">{"".join(rows)}</table>'
    if isinstance(block, Table):
        head = _row(list(block.header), block.numeric, "th")
        body = "".join(_row(row, block.numeric) for row in block.rows)
        return f'<table style="{_TABLE}"><thead>{head}</thead><tbody>{body}</tbody></table>'
    if isinstance(block, blocks.Stack):
        return _stack(block)
    if isinstance(block, blocks.Picture):
        return f"<div>{block.svg}</div>"
    return f'<div style="margin:3px 0">{_inline(block.text)}</div>'
