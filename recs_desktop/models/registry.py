"""The registry of models by name, and of their prior fields."""

from recs_desktop.models.assumption_calibration.model import ModelVI
from recs_desktop.models.linear.multilevel import ModelII, ModelIII
from recs_desktop.models.linear.non_normal import FoldedModel, StudentModel
from recs_desktop.models.linear.pooled import ModelI
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.measurement_error.revision_1 import ModelIVRevision1
from recs_desktop.models.model import Model
from recs_desktop.models.priors import UNCERTAINTY
from recs_desktop.models.seasonal.model import ModelV

MODELS: dict[str, type[Model]] = {
    model.name: model
    for model in (ModelI, ModelII, ModelIII, ModelIV, ModelV, ModelVI, FoldedModel, StudentModel)
}

DEFAULT_MODEL_NAMES = ("I", "II", "IV", "V")

PRIOR_FIELDS = tuple(
    dict.fromkeys([*(field for model in MODELS.values() for field in model.prior_fields), UNCERTAINTY])
)


def get_model_class(name: str, revision: int) -> type[Model]:
    """Return the class that interprets draws saved by `revision` of the model `name`."""
    return ModelIVRevision1 if (name, revision) == (ModelIV.name, 1) else MODELS[name]
