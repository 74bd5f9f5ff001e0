"""The terminal's tables and units."""

import pytest

from gpuprobe import _core
from gpuprobe._render import html, text
from gpuprobe._render.blocks import Table
from gpuprobe._render.units import exact_size, number

TABLE = Table(["CUDA\nindex", "Name"], [["0", "H100"]])


def test_a_title_of_two_lines_keeps_its_column_narrow():
    assert text.render([TABLE]).splitlines() == ["  CUDA", "  index  Name", "  0      H100"]


def test_it_is_one_line_in_html_and_in_a_narrow_terminal():
    assert ">CUDA index<" in html.render([TABLE])
    assert "CUDA index" in text.render([TABLE], width=12)


@pytest.mark.parametrize("count", [0, 1, 999, 1023, 1024, 85_017_493_504])
def test_a_printed_size_is_read_back(count):
    for printed in (exact_size(count).rpartition("(")[2].rstrip(")"), number(count)):
        assert _core.as_size(printed, "size") == count
