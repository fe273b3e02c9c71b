"""Sphinx configuration. `sphinx-build -W docs build/site` builds the site, and needs no network."""

import inspect

import xboost

project = "xboost"
release = xboost.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]

html_theme = "furo"
html_title = f"xboost {release}"
html_show_copyright = False

myst_heading_anchors = 3
default_role = "literal"

# The docstrings give the types, so the signatures omit them.
autodoc_typehints = "none"
# The class template documents the members, so numpydoc must not list them again.
numpydoc_show_class_members = False

#: The inherited methods that users need. Other inherited members are left to their libraries' manuals.
DOCUMENTED_INHERITED_METHODS = {"get_params", "score", "set_callbacks", "set_params"}


def skip_external_member(app, object_type, name, member, skip, options):
    """Skip the methods and properties that xboost does not define, such as `set_fit_request`."""
    function = member.fget if isinstance(member, property) else member
    module = inspect.getmodule(function)
    is_external = module is None or module.__name__.partition(".")[0] != "xboost"
    return skip or (is_external and name not in DOCUMENTED_INHERITED_METHODS)


def setup(app):
    app.connect("autodoc-skip-member", skip_external_member)
