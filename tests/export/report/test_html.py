import base64
import re

import numpy as np
import pandas as pd

from recs_desktop.export.report.elements import Report, ReportFigure, Text
from recs_desktop.export.report.html import CHUNK_BYTES, write_html
from recs_desktop.tables.table import Table


def test_a_large_figure_is_embedded_intact_and_text_stays_text(tmp_path):
    figure = np.random.default_rng(0).bytes(2 * CHUNK_BYTES + 1)
    elements = [Text("<b>x</b>"), ReportFigure(Table("A figure", pd.DataFrame(), ()), "Figure 1")]
    write_html(Report("Title", "Footer", elements), path := tmp_path / "report.html", lambda table: figure)
    page = path.read_text("utf-8")
    assert base64.b64decode(re.search(r'base64,([^"]*)"', page)[1], validate=True) == figure
    assert "&lt;b&gt;x&lt;/b&gt;" in page
