"""Problems, and the reading and splitting of users' files."""

from generation.problems.loading import load_part, reading_once, source_of, typed_problem
from generation.problems.parts import Splits, hold_out, load_parts, overlapping, share_of, units_of, unrelated
from generation.problems.problem import Kind, Problem, fingerprint, is_json
from generation.problems.rows import Row, canonical, is_empty, parse_cell
from generation.problems.sources import Part
from generation.problems.tables import read_rows
