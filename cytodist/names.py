"""How channel and marker names are compared."""

import re
from functools import lru_cache

_COMPENSATED = re.compile(r"^\s*(?:(?:fj)?comp[-._ ]|\*)(.+)$|^\s*<(.+)>\s*$", re.IGNORECASE)
_ELEMENTS = (
    "As|Se|Br|Sr|Y|Zr|Nb|Mo|Ru|Rh|Pd|Ag|Cd|In|Sn|Sb|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Pm|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|"
    "Hf|Ta|W|Re|Os|Ir|Pt|Au|Hg|Tl|Pb|Bi|BCKG"
)
_MASS = r"(?:7[5-9]|[89]\d|1\d\d|20\d)"
_METAL = re.compile(rf"(?<![A-Za-z0-9])\(?(?:({_ELEMENTS}){_MASS}|{_MASS}({_ELEMENTS}))\)?(?:D[id])?(?![A-Za-z0-9])")


def is_compensated(name: str) -> bool:
    """Tell whether a name carries one of the marks that software puts on a compensated channel."""
    return _COMPENSATED.match(name) is not None


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Drop what exports change in a name: case, the compensation mark and the kind of punctuation."""
    marked = _COMPENSATED.match(name)
    bare = (marked[1] or marked[2]) if marked else name
    return " ".join(re.findall(r"[^\W_]+|\+", bare.casefold())) or name


@lru_cache(maxsize=4096)
def metal(text: str) -> str | None:
    """Return the element of the mass tag in a name such as `Nd142Di` or `142Nd_CD19`."""
    found = _METAL.search(text)
    return (found[1] or found[2]) if found else None


@lru_cache(maxsize=4096)
def without_metal(text: str) -> str:
    """Return what is left of a name without its mass tag."""
    return _METAL.sub("", text).strip(" _-|()<>")


def short_name(channel: str, marker: str | None) -> str:
    """Return what a person would call a channel: its marker without the mass tag, or else its name."""
    return without_metal(marker or channel) or channel


def marker_key(marker: str) -> str:
    """Reduce a marker to its antigen, so that `174Yb_HLA-DR` equals `HLADR`."""
    return name_key(without_metal(marker)).replace(" ", "")
