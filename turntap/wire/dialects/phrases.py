"""The words around a call that show whether a model makes it, or only shows it. They are mostly English."""

import re

_WINDOW = 300  # characters on each side of a call
_SENTENCE_BREAK = re.compile(r"(?<!e\.g)(?<!i\.e)[.!?][*_\")]*+\s++|[。！？]|\n")
_CODE = re.compile(r"`[^`\n]*+`|\w++(?:[./]\w{2,}+)++/?|\w++/")  # a file's name says nothing about the call


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# After a verb in -ing. "Calling a tool looks like this" announces nothing.
_IS_NO_SUBJECT = r"(?!.*\b(?:is|are|looks|works|takes|requires|means)\b| this \w++\W*+\Z)"
_INTENT = _any_of(
    r"\b(?:let me|let['’]s|let us|(?:I|we)(?:['’]ll| will| shall| must| should| (?:\w+ )?(?:need|have|want) to))\b",
    r"\bI(?:['’]m| am) \w+ing\b|\bI(?:['’]d| would) (?:like to|better)\b|\bI need\b",
    r"^\W*+(?:\w+, )?(?:now|next|first|then)(?:,? (?:I|we|for|to|\w+ing)\b|(?: the)?(?: \w++)?\W*+\Z)",
    r"^\W*+(?:call|check|runn|read|list|search|look|fix|edit|creat|updat|fetch|execut|us)ing\b"
    + _IS_NO_SUBJECT,
    "我先|让我|我来|我将|我需要",
)
# These hold even in a sentence of intent.
_NOT_TO_RUN = _any_of(
    r"\b(?:do not|don['’]t|never|won['’]t|will not|should not|shouldn['’]t|not going to|not to|without)"
    r" (?:actually )?(?:run|execut|call|invok)\w* (?:it|this|that|these|them|the following)\b(?! \w)",
    r"\b(?:won['’]t|will not|cannot|can['’]t|refuse to) do (?:it|this|that)\W*+\Z",
    r"(?<!\band )(?<!\bthen )\b(?:if|once|after|when) you (?:confirm|approve|agree|allow|say|want|like|wish)",
    r"\b(?:(?:show|give|tell) you|explain|illustrate|demonstrate)\b"
    r".{0,40}\b(?:example|syntax|format|(?:what|how) an? )",
    r"\b(?:show|give) an example|\b(?:I['’]ll|I will|let me) quote\b|\blike (?:this one|these)\W*+\Z",
    r"(?:\bfor (?:example|instance)|\be\.g\.)\W*+\Z|^\W*+(?:for (?:example|instance)|as an example)\b",
    r"\b(?:hypothetical|for illustration)|^\W*+(?:\w++ )?for reference",
    r"\b(?:zum beispiel|par exemple|por ejemplo|por exemplo|ad esempio|например)\b",
    r"例如|比如|示例(?:如下|\W)|示例\Z|例えば|예를 들",
)
_EXAMPLE = _any_of(
    r"^\W*+(?:examples?|sample|usage)(?: \w++){0,2}\W*+\Z",
    r"\b(?:here(?: is|['’]s)|this is|below is|that is|that['’]s)\b.{0,30}\bexample",
    r"\blooks? (?:something )?like(?: this| so| the following)?\W*+\Z|^\W*+like (?:this|so)\b|\bexamples?\W*:",
    r"\b(?:I|you|it|that|one|call|model|we)(?: would|['’]d| could| might)\b(?! like| not)(?!.*, so\b).*:\W*+\Z",
    r"\b(?:I|you)(?: would|['’]d)\b(?! like)|\b(?:such as|something like)\W*+\Z|\bfor reference\b",
)
_HEDGE = _any_of(r"\b(?:maybe|perhaps|something like|draft|option)\b")
_POINTS_AHEAD = _any_of(r"[:：][*_ ]*+\Z|\b(?:below|following|as follows|here(?: is|['’]s| are))\b|^#")
_UNFINISHED = re.compile(r"\b(?:is|are|be|was|as|like|with|writes?|contains|says|shows)\Z|[是为]\Z")
_CALLS_IN_GENERAL = (
    r"\b(?:an? (?:\w++ )?call|(?:tool|function) calls|(?:the|a) (?:model|assistant|user|parser))\b"
    r"(?! (?:wants|needs|asked (?:me|for))\b)"
)
_DISCUSSES = _any_of(_CALLS_IN_GENERAL)
_PAST_VERB = r"\b(?:ran|sent|wrote|said|made|was|were|used|called|emitted|returned|produced|received|found|got|tried)\b"
_PRESENTS = _any_of(
    r"\b(?:format|syntax|shape|form|structure|template|schema|fixture|sample|example|snippet|transcript|log)s?\b",
    r"\b(?:output|input|response|reply|payload|string|text|docs|readme|message|comment|email|page)\b",
    _CALLS_IN_GENERAL,
    r"\b(?:last|previous|earlier|old) (?:\w++ )?call\b",
    r"\b(?:(?:contain|expect|emit|write|send|say|show|produce|print|accept)s|contained)\b",
    rf"{_PAST_VERB}(?:(?: before| earlier)?\W*+\Z|.*\b(?:this|these|following|below)\b)",
    r"(?<!for )(?<!help )(?<!\bas )\byou\b(?! go\b| are right)|\blike (?:this|so)\b(?! \w)|\bas follows\b",
)
_MAY_PRESENT = _any_of(_PAST_VERB, r"\byou\b|\blike (?:this|so)\b")  # as often, they tell of work so far
# Words of a step in the work. They outweigh `_PRESENTS` only where the call stands as a real one does.
_NEXT_STEP = _any_of(
    r"(?:^\W*+|: |\b(?:time|is) to )(?:check|inspect|read|open|update|fix|edit)\b|, so\b|\bnext (?:step|up)\b",
    rf"(?:^\W*+|[!,] )(?!\w*thing|during|following)\w+ing (?:the|a|an|for|its?)\b{_IS_NO_SUBJECT}",
)
_DISOWNS = _any_of(
    r"\A\W*+(?:that|this|the above|these|it)(?: is|['’]s| was| are)\b.{0,30}"
    r"\b(?:example|format|syntax|illustration|looks? like|(?:what|how) (?:an?|the) \w*+ ?call"
    r"|call (?:that )?I (?:made|ran|used))",
    r"\b(?:shall|should|may|can) I (?:run|execute|go ahead|proceed|do (?:it|this|that))\b",
    r"\b(?:want|like) me to (?:run|execute|go ahead|proceed)\b",
    r"\b(?:do not|don['’]t|never|won['’]t|have not|haven['’]t|did not|didn['’]t) (?:actually )?"
    r"(?:run|execute)d? (?:it|this|that)\b(?! \w)",
)


class Introduction:
    """The last sentences before a call."""

    def __init__(self, before: str) -> None:
        plain = _CODE.sub("_", before[-_WINDOW * 4 :].rstrip()[-_WINDOW:])
        sentences = [each for each in _SENTENCE_BREAK.split(plain) if each.strip()] or [""]
        self._last = sentences[-1].strip()
        self.states_intent = bool(_INTENT.search(self._last))
        self.points_ahead = bool(_POINTS_AHEAD.search(self._last))
        self.discusses_calls = bool(_DISCUSSES.search(self._last))
        self.breaks_off = not self.states_intent and bool(_UNFINISHED.search(self._last))
        is_continued = self.points_ahead and not self.states_intent
        self._sentences = sentences[-2:] if is_continued else [self._last]

    @property
    def names_an_example(self) -> bool:
        """Whether they call it an example, or say that it is not to be run yet."""
        if any(map(_NOT_TO_RUN.search, self._sentences)):
            return True
        return not self.states_intent and bool(_EXAMPLE.search(self._last))

    def presents(self, *, is_placed_as_call: bool) -> bool:
        """Return whether they offer it as something to read, as "The parser expects this:" does.

        A call that is placed as real ones are needs plainer words.
        """
        if self.states_intent or not self.points_ahead:
            return False
        if is_placed_as_call:
            return bool(_PRESENTS.search(self._last)) and not _NEXT_STEP.search(self._last)
        return bool(_PRESENTS.search(self._last) or _MAY_PRESENT.search(self._last))

    @property
    def hedges(self) -> bool:
        return bool(_HEDGE.search(self._last))


def disowns_call(after: str) -> bool:
    """Return whether the words after a call say that it was an example, or ask for leave to run it."""
    return bool(_DISOWNS.search(after[:_WINDOW]))
