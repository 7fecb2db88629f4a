"""Importing less than a library would. This changes the whole process, so only a command may do it."""

import importlib
import sys


def import_nltk_alone() -> None:
    """nltk imports SciPy's statistics and scikit-learn if it can. That takes longer than nltk itself, and goes unused.

    Call this before any thread starts, and before anything else imports them.
    """
    hidden = [name for name in ("scipy", "sklearn") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("nltk")
    finally:
        for name in hidden:
            del sys.modules[name]
