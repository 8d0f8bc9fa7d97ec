import numpy as np

from leastwise.kernels.strings import distinct_strings


def test_equal_strings_share_a_code_and_others_do_not():
    stems = ["x" * size for size in range(27)]
    texts = {s[:at] + odd + s[at:] for s in stems for at in range(len(s) + 1) for odd in "xyé\0😀"}
    kinds = [*sorted(texts), "", None, float("nan"), 7, b"x", "\ud800"]
    chosen = np.random.default_rng(0).integers(len(kinds), size=40_000)
    copies = [
        each.encode().decode() if each in texts else each
        for each in np.take(np.array(kinds, object), chosen)
    ]
    for rows in (slice(None), slice(None, None, -3)):
        codes, firsts = distinct_strings(np.array(copies, object)[rows])
        assert len(firsts) == len(set(chosen[rows]))
        assert (chosen[rows][firsts][codes] == chosen[rows]).all()


def test_too_many_strings_are_left_to_the_caller():
    assert distinct_strings(np.arange(20_000).astype(str).astype(object)) is None
