"""Converting files on the workers, in a job that can go on after a kill, and proving afterwards that it is right.

A *job* is all runs into one destination, and its *manifest* records it. Its input is cut into *groups*, which are
converted side by side. A group is converted in *steps*, one after another, and each step gives some *parts*, which are
the output files. A *receipt* records a finished step.
"""

from ingest.conversion.job import convert
from ingest.conversion.summary import ConversionSummary
from ingest.conversion.verification import verify

__all__ = ["ConversionSummary", "convert", "verify"]
