"""Experiment files: typed, checked, and overridable by dotted name. The defaults are the paper's."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pura import migrations
from pura.errors import PuraError, check_format, explain, unknown
from pura.files import bundled, read_text
from pura.yaml_text import MAX_YAML_BYTES, parse_yaml

FORMAT = 1
DEFAULT_EXPERIMENT = "small"
Fraction = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
NonNegative = Annotated[float, Field(ge=0)]
CropSize = Annotated[int, Field(ge=16, le=1024)]
CropFactor = Annotated[float, Field(ge=1, le=16)]
Precision = Literal["float32", "bfloat16", "float16"]
Name = Annotated[str, AfterValidator(str.lower)]
Width = Annotated[int, Field(ge=1, le=8192)]


class Section(BaseModel):
    """A part of an experiment file. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def choices_in_any_case(cls, value: Any, info: ValidationInfo) -> Any:
        is_choice = get_origin(cls.model_fields[str(info.field_name)].annotation) is Literal
        return value.lower() if is_choice and isinstance(value, str) else value


class Source(Section):
    """One kind of training material, and its share of the samples."""

    kind: Name = "sequences"
    path: str | None = None
    ratio: Annotated[float, Field(gt=0)] = 1
    stream: Literal["visible", "thermal"] = "visible"  # of the kinds whose layout does not say
    holdout: Annotated[float, Field(ge=0, lt=1)] | None = None


class Augmentation(Section):
    """The probability of each change, except `brightness`, which is a range about 1."""

    flip: Fraction = 0.5
    brightness: Fraction = 0.2
    deform: Fraction = 0
    background: Fraction = 0
    distractor: Fraction = 0
    occlusion: Fraction = 0
    camera: Fraction = 0
    harsh_light: Fraction = 0
    modality_loss: Fraction = 0
    stale_template: Fraction = 0
    pose: Fraction = 0
    turn: Fraction = 0
    drift: Fraction = 0
    low_resolution: Fraction = 0
    transpose: Fraction = 0
    one_stream: Fraction = 0
    elsewhere: Fraction = 0


class Data(Section):
    """How training samples are drawn."""

    sources: Annotated[list[Source], Field(min_length=1)] = [Source()]
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.02
    validate_on_test: bool = False
    max_gap: Count = 200
    online_gap: Count | None = None
    scale_jitter: NonNegative = 0.25
    center_jitter: NonNegative = 1.5
    online_jitter: NonNegative = 0
    augment: Augmentation = Augmentation()
    image_loader: Literal["opencv", "jpeg4py"] = "opencv"
    cached_images: Annotated[int, Field(ge=0)] = 0


class Model(Section):
    """The network's architecture and its crops."""

    encoder: Name = "vit"
    backbone: str = "facebook/dinov2-small"  # of the encoder "dual"
    cnn: Name | None = None  # of the encoders "gated" and "dual": a timm model in place of the frozen ResNet-18
    template_size: CropSize = 128
    template_factor: CropFactor = 2
    search_size: CropSize = 256
    search_factor: CropFactor = 4
    smooth_crops: bool = False
    black_last_line: bool = False
    thermal_statistics: Literal["thermal", "visible"] = "thermal"
    patch_size: Annotated[int, Field(ge=2, le=64)] = 16
    layer_scale: bool = False
    registers: Annotated[int, Field(ge=0, le=64)] = 0
    width: Width = 768
    depth: Annotated[int, Field(ge=1, le=64)] = 12
    heads: Count = 12
    head_widths: Annotated[list[Width], Field(min_length=1, max_length=16)] = [256, 128, 64, 32]
    drop_path: Fraction = 0.1
    options: dict[str, Any] = {}  # the encoder's own

    @model_validator(mode="after")
    def heads_divide_width(self) -> "Model":
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        if self.template_size % self.patch_size or self.search_size % self.patch_size:
            raise ValueError(f"template_size and search_size must be a multiple of {self.patch_size}")
        return self


class Stage(Section):
    """The schedule of a training stage. The defaults are those of stage 1."""

    actor: Name | None = None  # one that a plugin registers, in place of ours
    epochs: Count = 15
    samples_per_epoch: Count = 60_000
    batch_size: Count = 128
    micro_batch: Count = 32
    lr: Annotated[float, Field(gt=0)] = 1e-4
    schedule: Literal["step", "cosine"] = "step"
    drop_after_epoch: Count = 10
    absent: Fraction = 0


class ScoreStage(Stage):
    """The schedule of stage 2, which trains the score heads."""

    epochs: Count = 5
    samples_per_epoch: Count = 20_000
    batch_size: Count = 64
    micro_batch: Count = 64
    drop_after_epoch: Count = 3
    absent: Fraction = 0.25
    one_box: bool = False


class ParameterGroup(Section):
    """Parameters that train, by a shell pattern for their names. A bare pattern stands for a group too."""

    pattern: str
    lr_factor: NonNegative | None = None

    @model_validator(mode="before")
    @classmethod
    def from_bare_pattern(cls, value: Any) -> Any:
        return {"pattern": value} if isinstance(value, str) else value


class Train(Section):
    """The optimiser, the starting weights and both stages."""

    init: str | None = "vit_base_patch16_224.mae"
    lora_rank: Annotated[int, Field(ge=0, le=1024)] = 0
    parameters: list[ParameterGroup] = []
    loaded_lr_factor: Fraction = 0.1
    seed: Annotated[int, Field(ge=0)] = 0
    optimizer: Literal["adamw", "muon"] = "adamw"
    weight_decay: NonNegative = 1e-4
    grad_clip: Annotated[float, Field(gt=0)] = 0.1
    dense_boxes: bool = False
    own_statistics: Fraction = 0
    precision: Precision = "float32"
    workers: Annotated[int, Field(ge=0)] = 8
    validation_samples: Annotated[int, Field(ge=0)] = 2000
    far_frames: Annotated[int, Field(ge=0)] = 0
    tracked_frames: Annotated[int, Field(ge=0)] = 0
    frozen_statistics: bool = False
    checkpoint_steps: Count = 200
    keep_epochs: Annotated[int, Field(ge=0)] = 5
    stage1: Stage = Stage()
    stage2: ScoreStage = ScoreStage()


class Test(Section):
    """The tracking loop."""

    checkpoint: str | None = None
    first_box: Literal["label", "init"] = "label"
    window: Fraction = 1
    size_rate: Fraction = 1
    min_size: Annotated[float, Field(ge=1)] = 10
    update_interval: Count = 30
    update_threshold: Fraction = 0.9
    score_decay: Fraction = 0.999
    update_from: Literal["best", "latest"] = "best"
    smooth_below: Fraction = 0
    repeat_lone_stream: bool = False
    cautious: bool = False
    calibration: tuple[Fraction, NonNegative] = (0.5, 8)
    lost_below: Fraction = 0.75
    hold_below: Fraction = 0.12
    found_above: Fraction = 0.85
    camera_motion: NonNegative = 0.5
    flow_frames: Annotated[int, Field(ge=0)] = 0
    redetect: bool = True
    identity: bool = True
    precision: Literal[Precision, "int8"] = "float32"
    fast_backbone: bool = False
    pack_weights: bool = True
    cuda_graph: bool = False


class Tta(Section):
    """The default method, and options for each method by its name."""

    method: str = "pura"
    options: dict[str, dict[str, Any]] = {}


class Published(Section):
    """Where a published tracker's authors keep its weights: on a web page, or in a Hugging Face repository."""

    file: str  # its name on the page, or a shell pattern for its path in the repository
    page: str | None = None
    repository: str | None = None


class Config(Section):
    """A whole experiment. docs/configuration.md explains every key."""

    format: int = FORMAT
    data: Data = Data()
    model: Model = Model()
    train: Train = Train()
    test: Test = Test()
    tta: Tta = Tta()
    published: Published | None = None
    finetune: dict[str, Any] = {}  # values by dotted name, for training that starts from a trained tracker

    @model_validator(mode="after")
    def test_split_chooses_nothing(self) -> "Config":
        if self.data.validate_on_test and self.train.tracked_frames:
            raise ValueError(
                "train.tracked_frames would choose weights on the test split; turn off data.validate_on_test"
            )
        return self


def shipped_experiments() -> dict[str, Path]:
    """The experiment files that come with the package, by name."""
    return {path.stem: path for path in bundled("experiments/pura").glob("*.yaml")}


def config_path(name: str | Path) -> Path:
    """A bundled experiment by name, or a file."""
    shipped = shipped_experiments()
    if str(name).lower() in shipped:
        return shipped[str(name).lower()]
    if Path(name).is_file():
        return Path(name)
    if Path(name).suffix:
        raise PuraError(f"{name}: no such config file; give its path, or one of {', '.join(sorted(shipped))}")
    raise unknown("config", str(name), shipped)


def load_config(name: str | Path, overrides: Iterable[str] = ()) -> Config:
    """Read an experiment and apply `section.key=value` overrides."""
    path = config_path(name)
    values = _read_values(path)
    for override in overrides:
        _override(values, override)
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise PuraError(f"{path}: {_explain(error)}") from None


def _read_values(path: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A file's values, over those of the experiment that it `extends`. `children` are the files that extend it."""
    if path.resolve() in children:
        raise PuraError(f"{path}: it extends itself; name another experiment in extends")
    values = parse_yaml(read_text(path, MAX_YAML_BYTES), path)
    if not isinstance(values, dict):
        raise PuraError(f"{path}: expected the sections data, model, train, test and tta")
    if isinstance(values.get("format"), int):
        check_format(values["format"], FORMAT, path)
    values = {key: value for key, value in values.items() if value is not None}  # a section left empty
    values = migrations.experiment(values)
    if children:
        _anchor_checkpoint(values, path.parent)
    if "extends" not in values:
        return values
    name = str(values.pop("extends"))
    beside = path.parent / name
    try:
        parent = beside if beside.is_file() else config_path(name)
    except PuraError as error:
        raise PuraError(f"{path}: extends: {error}") from None
    inherited = _read_values(parent, (*children, path.resolve()))
    _put_before_finetune(values, inherited.get("finetune"))
    return _merged(inherited, values)


def _anchor_checkpoint(values: dict[str, Any], folder: Path) -> None:
    """Makes a checkpoint that lies beside its file absolute, so that a file in another folder can inherit it."""
    test = values.get("test")
    named = test.get("checkpoint") if isinstance(test, dict) else None
    if isinstance(named, str) and (folder / named).is_file():
        values["test"]["checkpoint"] = str((folder / named).resolve())


def _put_before_finetune(values: dict[str, Any], finetune: Any) -> None:
    """Writes a file's own values into an inherited `finetune` section, which would otherwise replace them."""
    for dotted in finetune if isinstance(finetune, dict) else ():
        own: Any = values
        for key in dotted.split("."):
            own = own.get(key) if isinstance(own, dict) else None
        if own is not None:
            finetune[dotted] = _merged(finetune[dotted], own)


def _merged(inherited: Any, own: Any) -> Any:
    """Mappings are merged key by key. Any other value, and an empty mapping, replaces the inherited one."""
    if not (isinstance(inherited, dict) and isinstance(own, dict) and own):
        return own
    return inherited | {key: _merged(inherited.get(key), value) for key, value in own.items()}


def _override(values: dict[str, Any], override: str) -> None:
    dotted, equals, text = override.partition("=")
    if not equals:
        raise PuraError(f"--set {override}: write it as section.key=value")
    *parents, key = dotted.strip().lower().split(".")
    for parent in parents:
        values = values.setdefault(parent, {})
        if not isinstance(values, dict):
            raise PuraError(f"--set {override}: {parent} is not a section; set it as a whole")
    values[key] = parse_yaml(text, f"--set {dotted}")


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    dotted = ".".join(map(str, first["loc"]))
    if first["type"] != "extra_forbidden":
        return explain(first)
    section: Any = Config
    for part in first["loc"][:-1]:
        if isinstance(part, str):
            annotation = section.model_fields[part].annotation
            section = next(iter(get_args(annotation)), annotation)  # of a list's items, or of an optional section
    return f"{dotted}: {unknown('option', str(first['loc'][-1]), section.model_fields)}"
