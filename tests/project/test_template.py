import pytest
from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.priors import Correlation, Priors
from recs_desktop.project.template import read_specification, write_specification
from recs_desktop.schema.data_schema import DataSchema, EndUse, Filter, Fuel, Join
from recs_desktop.specification import Reporting, Specification


def test_a_specification_survives_a_round_trip(project, tmp_path):
    edge_cases = Specification(
        sampling=SamplingSettings(seed=0),
        reporting=Reporting(min_cases=0),
        layout=DataSchema(
            fay=0.0,
            fuels=(Fuel('Gas "natural". é', unit="", end_uses=(EndUse("", "a\nb"),)),),
            joins=(Join("C:\\data\\more.csv"),),
            filters=(Filter("a", "is", ("",)),),
            assumptions={"heating.setback": 0.0},
        ),
        priors={"Gas.x": Priors({"x1": {"mean": 0.0, "sd": 0.1 + 0.2}}, {}, (Correlation("x1", "x2", 0.0),))},
    )
    for specification in (Specification(), edge_cases, project.latest_run.specification):
        write_specification(specification, tmp_path / "s.toml")
        assert read_specification(tmp_path / "s.toml") == specification


def test_a_partial_file_from_notepad_takes_the_defaults(tmp_path):
    text = 'models = ["II"]\r\nsampling.seed = 5\r\n[priors.Electricity.end_uses]\r\nx2 = {mean = 2}\r\n'
    (tmp_path / "s.toml").write_text(text, "utf-8-sig", newline="")
    assert read_specification(tmp_path / "s.toml") == replace(
        Specification(("II",)),
        sampling=SamplingSettings(seed=5),
        priors={"Electricity": Priors({"x2": {"mean": 2.0}})},
    )


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (b"[sampling]\nsead = 1", "setting sampling.sead: there is no such setting"),
        (b"model = 1", "setting model: there is no such setting"),
        (b"sampling.chains = 1", "setting sampling.chains: expected a whole number >= 2"),
        (b'models = "II"', "setting models: expected a list in brackets, got text in quotes"),
        (b'sampling.engine = "jags"', "setting sampling.engine: 'jags' is not one of the choices"),
        (
            b'[priors.Gas.end_uses]\nx1 = {sd = 1}\nx2 = {mean = 1, sd = "wide"}',
            "setting priors.Gas.end_uses.x2.sd: expected a number",
        ),
        (
            b'[[layout.filters]]\ncolumn = "a"\n[[layout.filters]]',
            "layout.filters[2]: it needs a value for column",
        ),
        (b"\n\nseed = ", "is not a valid template"),
        (b"PK\x03\x04\xff", "is not a template"),
        (b"#" * 10_000_001, "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_file_and_the_setting(tmp_path, content, expected_text):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(UserError) as raised:
        read_specification(tmp_path / "mine.toml")
    assert str(raised.value).startswith("mine.toml")
    assert expected_text in str(raised.value)
