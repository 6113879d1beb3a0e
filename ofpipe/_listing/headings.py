"""What a column's heading says about it. Headings count without case, spaces or underscores."""

import re

# The likeliest first.
PATHS = ("path", "filepath", "imagepath", "imgpath", "filename", "file", "image", "img")
IDS = ("imageid", "imagename", "imgid", "id", "idcode")
LABELS = ("label", "labels", "classlabel", "classid", "labelid", "classindex", "target")
EITHER = ("class", "category")
NAMES = ("classname", "labelname", "categoryname", "synset", "name")
KNOWN = frozenset([*PATHS, *IDS, *LABELS, *EITHER, *NAMES])

LIKELY_LABEL = re.compile(
    r"(class|label|category|target)(idx|index|id|number|num|no|code)|breed|species|diagnosis|dx"
    r"|genre|style|emotion|expression|level|grade|wnid"
)
BOOKKEEPING = re.compile(
    r"|(image|img|row|file)?(id|idx|index)|unnamed\d+|width|height|size|(data)?(split|set)|subset"
    r"|usage|partition|phase|k?fold(id)?|is(train|val|test)\w*"
)
CAPTION = re.compile(r"\w*(caption|prompt|description|sentence)s?\d*|text|txt|alttext|comments?")
NO_LABEL = re.compile(
    r"(patient|subject|study|case|session|group)(id)?|\w*url|notes?|tags|title|date|timestamp"
    r"|licen[sc]e|md5|sha\d+|\w*bbox\w*|box(es)?|(roi)?[xy](min|max|[012])"
)


def heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())
