"""A benchmark's command line."""

import argparse


def parser_for(docstring: str | None) -> argparse.ArgumentParser:
    """Its help keeps the docstring's lines, which hold commands."""
    return argparse.ArgumentParser(
        description=docstring, formatter_class=argparse.RawDescriptionHelpFormatter
    )
