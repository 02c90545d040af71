"""Converting files on the workers, in a job that can go on after a kill, and proving afterwards that it is right."""

from ingest.conversion.job import convert
from ingest.conversion.summary import ConversionSummary
from ingest.conversion.verification import verify

__all__ = ["ConversionSummary", "convert", "verify"]
