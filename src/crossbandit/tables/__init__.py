"""Tables as people have them: the one reader and the one writer behind every command."""

from crossbandit.tables.cells import Text
from crossbandit.tables.part import Dialect
from crossbandit.tables.sources import Source
from crossbandit.tables.table import Batch, Column, Table
from crossbandit.tables.writer import Writer, writing

__all__ = ["Batch", "Column", "Dialect", "Source", "Table", "Text", "Writer", "writing"]
