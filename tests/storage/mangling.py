"""Model files with one thing wrong, and a checksum that agrees."""

import base64
import json
import struct

from leastwise.storage.model_file import checksum

JUNK = [None, -1, 0, 7, 10**12, 10**30, 1e308, -0.5, "", "area", [], [[]], {}, {"a": 1}, True]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mangled(text, rng, favoured=()):
    body = json.loads(text)
    head = {key: body.pop(key) for key in ("format", "version", "checksum")}
    section = rng.choice([*body, *favoured])
    within = [*places({section: body[section]})][1:]
    node, key = rng.choice([(body, section), *within])
    if (chance := rng.random()) < 0.25:
        del node[key]
    elif chance < 0.65:
        node[key] = rng.choice(JUNK)
    else:
        node[key] = _similar(node[key], [parent[name] for parent, name in within], rng)
    return json.dumps({**head, "checksum": checksum(body), **body})


def _similar(value, others, rng):
    """Of the same type, so that it gets past the structs."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return rng.choice([0, value + 1, -value, value * 1000])
    if isinstance(value, list):
        return rng.choice([value * 2, value[::-1], value[:-1]])
    if isinstance(value, str) and value.endswith("=") and len(value) % 4 == 0:
        array = base64.b64decode(value)
        number = struct.pack("<d", rng.choice([0, -1, 1e300, float("nan")]))
        changed = rng.choice([array[8:], array * 2, number + array[8:], array[:-8] + number])
        return base64.b64encode(changed).decode()
    texts = [other for other in others if isinstance(other, str)]
    return rng.choice(texts) if texts else JUNK[0]
