"""Sphinx settings. The build runs every tutorial and every code cell."""

import shutil
from pathlib import Path

HERE = Path(__file__).parent
shutil.copytree(HERE.parent / "examples", HERE / "tutorials", dirs_exist_ok=True)

project = "structreg"
copyright = "2027, the structreg developers"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
exclude_patterns = ["_build", "jupyter_execute", "figures/*.md", "conf.py"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 2
nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 300
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
