"""The site. The pages are plain Markdown, so all that only Sphinx can read is added here."""

import re

import leastwise

project = html_title = "leastwise"
release = leastwise.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = html_copy_source = False
myst_heading_anchors = 3
smartquotes = False  # they would turn --auto into a dash
default_role = "literal"
toc_object_entries_show_parents = "hide"
autodoc_typehints = "none"
autodoc_member_order = "groupwise"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,RegressorMixin,TransformerMixin,_SetOutputMixin,Mapping",
}


def add_navigation(app, page, source):
    """The sidebar has the pages that index.md lists in its tables, under the same headings."""
    if page != "index":
        return
    source[0] += "\n```{toctree}\n:hidden:\n\nself\n```\n"
    for section in source[0].split("\n## "):
        if rows := re.findall(r"^\| \[(.+?)\]\((\S+)\.md\)", section, re.MULTILINE):
            entries = "".join(f"{title} <{path}>\n" for title, path in rows)
            caption = section.partition("\n")[0]
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def link_to_docstrings(app, page, source):
    """Each public name in the API's tables leads to its docstring."""
    if page != "reference/api":
        return
    names = "|".join(leastwise.__all__)
    mention = rf"(?<!\[)`((?:{names})(?:\.\w+)?)(?:\([^`]*\))?`"
    source[0] = re.sub(
        r"(?m)^\|[^|]*", lambda cell: re.sub(mention, r"[\g<0>](#leastwise.\1)", cell[0]), source[0]
    )
    source[0] += "\n```{toctree}\n:hidden:\n\ndocstrings\n```\n"


def format_sections(app, kind, name, value, options, lines):
    """The docstrings have NumPy's headings, but `names : meaning` on one line, with no type."""
    text = re.sub(r"(?m)^(\w+)\n-{3,}$", r".. rubric:: \1\n", "\n".join(lines))
    lines[:] = re.sub(r"(?m)^(\w+(?:, \w+)*) : ", r"``\1``\n    ", text).split("\n")


def is_for_other_tools(app, kind, name, value, skip, options):
    """scikit-learn's metadata routing, skl2onnx and the report call these, and people do not."""
    hooks = r"set_\w+_request|get_metadata_routing|onnx_\w+|report_data"
    return re.fullmatch(hooks, name) is not None or None


def setup(app):
    app.connect("source-read", add_navigation)
    app.connect("source-read", link_to_docstrings)
    app.connect("autodoc-process-docstring", format_sections)
    app.connect("autodoc-skip-member", is_for_other_tools)
