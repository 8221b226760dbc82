"""Give each parameter its own default and type, where several share an entry of a docstring.

Griffe would show the first one's for all of them.
"""

from typing import Any

import griffe


class OwnDefaults(griffe.Extension):
    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if not (obj.docstring and isinstance(obj, griffe.Class | griffe.Function)):
            return
        for section in obj.docstring.parsed:
            if isinstance(section, griffe.DocstringSectionParameters):
                for entry in section.value:
                    _follow_signature(entry, obj.parameters)


def _follow_signature(entry: griffe.DocstringParameter, signature: griffe.Parameters) -> None:
    if entry.name not in signature:
        return
    own = signature[entry.name]
    entry.value = own.default
    if any(entry.annotation is other.annotation for other in signature):  # The entry names no type.
        entry.annotation = own.annotation
