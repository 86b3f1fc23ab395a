"""Split channel and marker names into their parts, and reduce them to the forms in which they are compared."""

import re
from collections.abc import Sequence
from functools import lru_cache

_COMPENSATED = re.compile(r"^\s*(?:(?:fj)?comp[-._ ]|\*)(.+)$|^\s*<(.+)>\s*$", re.IGNORECASE)
_ELEMENTS = (
    "As|Se|Br|Sr|Y|Zr|Nb|Mo|Ru|Rh|Pd|Ag|Cd|In|Sn|Sb|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Pm|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|"
    "Hf|Ta|W|Re|Os|Ir|Pt|Au|Hg|Tl|Pb|Bi|BCKG"
)
_MASS = r"(?:7[5-9]|[89]\d|1\d\d|20\d)"
_METAL = re.compile(rf"(?<![A-Za-z0-9])\(?(?:({_ELEMENTS}){_MASS}|{_MASS}({_ELEMENTS}))\)?(?:D[id])?(?![A-Za-z0-9])")
"""A mass tag, with its mass before or after the element: `Nd142Di`, `142Nd` or `(Nd142)Dd`."""
_PULSE = re.compile(r"(.+?)((?: (?:a|area|h|height|peak|int|[ah]?(?:lin|log)[ah]?))*)")
"""Matches a detector's name, followed by any words for the measured feature of its pulse, such as area or height."""
_LETTERED_ANTIGEN = re.compile(
    r"(.* )?(granzyme|gzm|gr|hla|ig|siglec|cathepsin|cyclin|factor|protein|vegf|mic|ly ?49) [ah]"
)
"""Antigens whose final A or H is part of the name, and does not mean area or height."""
_ANTIGEN = re.compile(r"(?<![a-z])(cd|ccr|cxcr|il|ly) ?\d")
_DYE_FAMILIES = (
    "alexa(?: ?fluor)?|af|ax|a|bv|buv|bb|rb|ry|byg|sb|super ?bright|e|ef|efluor|qd|qdot|dl|dylight|cf|cfluor ?[a-z]*|"
    "fire|vio|vioblue|dazzle|spark(?: [a-z]+)?|nova ?fluor(?: [a-z]+)?|star ?bright(?: [a-z]+)?|pb|ko|r|v"
)
_DYE = re.compile(
    rf"\b(?:(?:pe|apc|percp)? ?(?:(?:{_DYE_FAMILIES}) ?[3-8]\d\d|cy(?:anine)? ?\d(?: ?5)?|h7|texas ?red|tr)"
    r"|pe|apc|percp|fitc|ecd|pc[57](?: 5)?|rd1|amcyan|pac(?:ific)? ?(?:blue?|orange)|krome ?orange|vio(?:blue|green))\b"
)


def is_compensated(name: str) -> bool:
    """Tell whether a name carries one of the marks that software puts on a compensated channel."""
    return _COMPENSATED.match(name) is not None


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Reduce a name to lower-case words, so that `Comp-PE-A`, `<PE-A>` and `pe_a` all become `pe a`.

    This drops what exports tend to change: the case, the compensation mark and the kind of punctuation.
    """
    marked = _COMPENSATED.match(name)
    bare = (marked[1] or marked[2]) if marked else name
    return " ".join(re.findall(r"[^\W_]+|\+", bare.casefold())) or name


@lru_cache(maxsize=4096)
def metal(text: str) -> str | None:
    """Return the element of the mass tag in a name such as `Nd142Di` or `142Nd_CD19`."""
    found = _METAL.search(text)
    return (found[1] or found[2]) if found else None


@lru_cache(maxsize=4096)
def metal_tag(text: str) -> str | None:
    """Return the mass tag in a name as element and mass, such as `Nd142`."""
    found = _METAL.search(text)
    return f"{found[1] or found[2]}{''.join(filter(str.isdigit, found[0]))}" if found else None


@lru_cache(maxsize=4096)
def without_metal(text: str) -> str:
    """Return what is left of a name without its mass tag."""
    return _METAL.sub("", text).strip(" _-|()<>")


def short_name(channel: str, marker: str | None) -> str:
    """Return what a person would call a channel: its marker or else its name, without the mass tag or the dye."""
    words = without_metal(marker or channel).split()
    others = [word for word in words if not is_dye(word)]
    return " ".join(others if others and not is_dye(" ".join(words)) else words) or channel


def short_names(channels: Sequence[str], markers: Sequence[str | None]) -> list[str]:
    """Return each channel's `short_name`, or the channels' own names if two of those would be equal."""
    names = list(map(short_name, channels, markers))
    return names if len(set(names)) == len(names) else list(channels)


def split_heading(heading: str) -> tuple[str, str | None]:
    """Split headings such as `Comp-PE-A :: Perforin`, `PE-A___CD4` and `CD19|Nd142` into channel and marker."""
    name, marker = [*re.split(r"\s*::\s*|___|\|", heading, maxsplit=1), ""][:2]
    if metal(marker) and not metal(name):
        name, marker = marker, name
    return name or heading, marker or None


@lru_cache(maxsize=4096)
def split_pulse(name: str) -> tuple[str, str]:
    """Split a name's `name_key` into the detector and the pulse suffix, such as area or height, which may be empty.

    `FITC-A` gives ("fitc", "a"), and `FL1 PEAK LIN` gives ("fl1", "peak lin").
    """
    key = name_key(name)
    parts = None if _LETTERED_ANTIGEN.fullmatch(key) else _PULSE.fullmatch(key)
    return (parts[1], parts[2].strip()) if parts else (key, "")


@lru_cache(maxsize=4096)
def is_dye(name: str) -> bool:
    """Tell whether a name is that of a fluorochrome and nothing more."""
    return not _DYE.sub("", split_pulse(name)[0]).strip()


@lru_cache(maxsize=4096)
def marker_key(marker: str, channel: str = "") -> str:
    """Reduce a marker to its antigen, so that `174Yb_HLA-DR`, `HLA-DR FITC` and `HLA-DR-A` get the same key as `HLADR`.

    `channel` is the name of the channel that carries the marker. If the marker contains that name, the name is removed
    like the name of a dye, even if it is not a known dye.
    """
    words = split_pulse(without_metal(marker))[0]
    own_dye = split_pulse(channel)[0]
    antigen = f" {words} ".replace(f" {own_dye} ", " ") if own_dye and not _ANTIGEN.search(own_dye) else words
    return _DYE.sub("", antigen).replace(" ", "") or words.replace(" ", "")


def without_dyes(key: str) -> str:
    """Return a `name_key` without the names of fluorochromes."""
    return " ".join(_DYE.sub("", key).split())


def names_antigen(name: str) -> bool:
    """Tell whether a name contains an antigen from one of the numbered families, such as CD4 or CCR7."""
    return _ANTIGEN.search(name_key(name)) is not None


def distinct_names(names: Sequence[str]) -> list[str]:
    """Return the names with their white space collapsed, and with (2), (3) and so on after any that repeat."""
    lines = [" ".join(name.split()) or "sample" for name in names]
    given = set(lines)
    found: dict[str, None] = {}  # A set that keeps its order.
    for line in lines:
        name, count = line, 1
        while name in found or (count > 1 and name in given):
            count += 1
            name = f"{line} ({count})"
        found[name] = None
    return list(found)
