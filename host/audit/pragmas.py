"""One `#pragma HLS` line as data. Whether it makes sense is the lint's business."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

INTERFACE_MODES = (
    *("m_axi", "s_axilite", "axis", "bram", "ap_memory", "ap_fifo"),
    *("ap_none", "ap_vld", "ap_ack", "ap_hs", "ap_ovld", "ap_ctrl_hs", "ap_ctrl_chain", "ap_ctrl_none"),
)

# The options whose value may stand alone: `cyclic` means `type=cyclic`.
_SPLITS = dict.fromkeys(("complete", "cyclic", "block"), "type")
BARE_VALUES = {
    "array_partition": _SPLITS,
    "array_reshape": _SPLITS,
    "interface": dict.fromkeys((*INTERFACE_MODES, "ap_stable", "ap_bus"), "mode"),
    "allocation": dict.fromkeys(("function", "operation"), "type"),
    "aggregate": dict.fromkeys(("bit", "byte", "none", "auto"), "compact"),
    "dependence": {
        **dict.fromkeys(("inter", "intra"), "type"),
        **dict.fromkeys(("raw", "war", "waw"), "direction"),
        **dict.fromkeys(("true", "false"), "dependent"),
        **dict.fromkeys(("array", "pointer"), "class"),
    },
}
# The tool ignores the case of these options' values. All others hold C++ names, whose case matters.
_WORD_OPTIONS = frozenset(
    ("type", "impl", "op", "style", "mode", "direction", "dependent", "class", "compact", "storage_type")
)
OFFSET_WORDS = ("slave", "direct", "off")

_PRAGMA = re.compile(r"\s*#\s*pragma\s+HLS\b\s*(\w*)(.*)", re.IGNORECASE | re.DOTALL)
_CONTINUATION = re.compile(r"\\[ \t]*\r?\n")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TOKEN = re.compile(r'\w+|"[^"]*"|[=!<>]=|\S')


@dataclass(frozen=True, slots=True)
class Pragma:
    name: str
    options: Mapping[str, str]  # a flag's value is ""
    file: str
    line: int


def parse_pragma(text: str, file: str, line: int) -> Pragma | None:
    """The HLS pragma on a source line, or None if it has none. Of a repeated option, the first counts."""
    parts = split_pragma(text)
    if parts is None:
        return None
    options: dict[str, str] = {}
    for key, value in parts[1]:
        options.setdefault(key, value)
    return Pragma(parts[0], MappingProxyType(options), file, line)


def split_pragma(text: str) -> tuple[str, list[tuple[str, str]]] | None:
    """A pragma's name and its options in their written order, repeats included."""
    match = _PRAGMA.match(_COMMENT.sub(" ", _CONTINUATION.sub("", text)))
    if match is None:
        return None
    name, rest = match[1].lower(), match[2]
    tokens = list(_TOKEN.finditer(rest))
    options = []
    index = 0
    while index < len(tokens):
        key = tokens[index][0].lower()
        index += 1
        if index < len(tokens) and tokens[index][0] == "=":
            end = _expression_end(tokens, index + 1)
            value = rest[tokens[index].end() : tokens[end - 1].end()].strip()
            is_word = key in _WORD_OPTIONS or (key == "offset" and value.lower() in OFFSET_WORDS)
            options.append((key, value.lower() if is_word else value))
            index = end
        elif key in BARE_VALUES.get(name, ()):
            options.append((BARE_VALUES[name][key], key))
        else:
            options.append((key, ""))
    return name, options


def _expression_end(tokens: list[re.Match[str]], start: int) -> int:
    """Nothing separates options, so a value ends where a word follows a finished operand or opens `word=`."""
    depth = 0
    finished = False
    for index in range(start, len(tokens)):
        token = tokens[index][0]
        is_operand = token[0].isalnum() or token[0] in '_"'
        opens_option = index + 1 < len(tokens) and tokens[index + 1][0] == "="
        if is_operand and (opens_option or (finished and depth == 0)):
            return index
        depth += (token in "([") - (token in ")]")
        finished = is_operand or token in ")]"
    return len(tokens)
