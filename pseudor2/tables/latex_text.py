"""Any text as LaTeX that plain pdflatex prints, with no package loaded."""

import re
import unicodedata

#: Defines the command that stands for a character which pdflatex has no glyph for.
FALLBACK = (
    "% Compile with XeLaTeX or LuaLaTeX and a suitable font to see every character.\n"
    r"\DeclareRobustCommand{\unicodeor}[2]{\ifdefined\Umathcode #1\else[#2]\fi}"
)
_T1 = r"{\fontencoding{T1}\selectfont%s}"


def _pairs(template: str, pairs: str) -> dict[str, str]:
    """Fill `template` from words that consist of a character and its LaTeX name."""
    return {pair[0]: template % pair[1:] for pair in pairs.split()}


_SYMBOLS = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **_pairs(
        r"\text%s{}",
        r"""\backslash ~asciitilde ^asciicircum `asciigrave <less >greater |bar –endash —emdash
        ‘quoteleft ’quoteright “quotedblleft ”quotedblright "quotedblright …ellipsis †dagger
        ‡daggerdbl §section ¶paragraph •bullet °degree €euro £sterling ¥yen ¢cent ©copyright
        ®registered ‰perthousand ¿questiondown ¡exclamdown ½onehalf ¼onequarter ¾threequarters""",
    ),
    **_pairs(r"\%s{}", "ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi"),
    **_pairs(
        _T1 % r"\%s",
        "ðdh ÐDH þth ÞTH đdj ĐDJ ŋng ŊNG «guillemotleft »guillemotright „quotedblbase",
    ),
    **_pairs(
        r"$\%s$",
        r"""×times ÷div ±pm ∓mp ≤leq ≥geq ≠neq ≈approx ∼sim ≡equiv ∝propto ∞infty √surd ·cdot ⋅cdot
        →rightarrow ←leftarrow ↔leftrightarrow ↑uparrow ↓downarrow ⇒Rightarrow ∈in ∑Sigma ∆Delta
        ∂partial ℓell ∗ast ¬neg αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta
        ιiota κkappa λlambda μmu νnu ξxi πpi ρrho ςvarsigma σsigma τtau υupsilon φvarphi ϕphi χchi
        ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega""",
    ),
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο‐‑", "ABEZHIKMNOPTXo--", strict=True)),
    "−": "$-$",
    "′": "$'$",
    "″": "$''$",
    "\u00a0": "~",
}

# Combining marks: the accent in text, and over a mathematical symbol.
_ACCENTS = {
    "\u0300": ("`", "grave"),
    "\u0301": ("'", "acute"),
    "\u0302": ("^", "hat"),
    "\u0303": ("~", "tilde"),
    "\u0304": ("=", "bar"),
    "\u0306": ("u", "breve"),
    "\u0307": (".", "dot"),
    "\u0308": ('"', "ddot"),
    "\u030a": ("r", "mathring"),
    "\u030b": ("H", ""),
    "\u030c": ("v", "check"),
    "\u0323": ("d", ""),
    "\u0326": ("textcommabelow", ""),
    "\u0327": ("c", ""),
    "\u0328": ("k", ""),
}
_ABOVE = 230  # the combining class of marks above a letter
_OGONEK = "\u0328"  # only T1 fonts have it
_SCRIPTS = {"<super>": r"\textsuperscript{%s}", "<sub>": r"\textsubscript{%s}"}

_CHARACTER = re.compile(r".[\u0300-\u036f]*")
_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)")
_QUOTED = re.compile(r"""(?<![^\s(\[])(['"])(?=\S.*\1)""")


def escape(text: str) -> str:
    r"""Write `text` so that LaTeX prints it as it is.

    Examples
    --------
    >>> print(escape("R&D_50% χ²"))
    R\&D\_50\% $\chi$\textsuperscript{2}
    """
    text = _QUOTED.sub(lambda quote: "‘" if quote[0] == "'" else "“", text)
    written = _CHARACTER.sub(lambda match: _spell(match[0]) or _fallback(match[0]), text)
    return _LIGATURE.sub("{}", written)


def _spell(character: str) -> str:
    """Spell one character with its accents, or return "" if pdflatex has no way to."""
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if marks:
        return _accented(_spell(base), marks)
    simpler = unicodedata.normalize("NFKC", character)
    if simpler == character:
        return "{}" if unicodedata.category(character) == "Cf" else ""
    parts = [_spell(part) for part in simpler]
    kind = unicodedata.decomposition(character).partition(" ")[0]
    return _SCRIPTS.get(kind, "{%s}") % "".join(parts) if all(parts) else ""


def _accented(letter: str, marks: list[str]) -> str:
    """Put accents on a letter. TeX sets one above at most, and it must come first."""
    above = [mark for mark in marks if unicodedata.combining(mark) == _ABOVE]
    if len(above) > 1 or not set(marks) <= set(_ACCENTS):
        return ""
    if letter.startswith("$"):
        accent = _ACCENTS[marks[0]][1] if marks == above else ""
        return rf"$\{accent}{{{letter[1:-1]}}}$" if accent else ""
    if not letter.isalpha():
        return ""
    for mark in sorted(marks, key=lambda mark: mark not in above):
        letter = rf"\{_ACCENTS[mark][0]}{{{letter}}}"
    return _T1 % letter if _OGONEK in marks else letter


def _fallback(character: str) -> str:
    codes = " ".join(f"U+{ord(char):04X}" for char in character)
    return rf"\unicodeor{{{''.join(_SYMBOLS.get(char, char) for char in character)}}}{{{codes}}}"
