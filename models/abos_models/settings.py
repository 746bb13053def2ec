"""Everything that describes a model apart from its weights. It travels inside every checkpoint."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(gt=0)]
Side = Annotated[int, Meta(gt=0, multiple_of=32)]
Tile = Annotated[int, Meta(gt=0, multiple_of=16)]
Wide = Annotated[int, Meta(gt=0, multiple_of=64)]
Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0)]
Size = Annotated[float, Meta(gt=0)]

STRIDE = 8  # of P1, in input pixels
ALIGNMENT = 32  # the stride of C4: input sides are multiples of it
PARTS = "detector", "embedder", "quick", "sampler"  # the graphs that a model may have. Every one has the first two
MAX_TRUNCATION = 0.7  # the largest share of a person's height that may lie below a crop


class Settings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Immutable and validated when read, so that a misspelt key is an error."""


class RerankerSettings(Settings, frozen=True):
    """The memory-attention re-ranker. The defaults are the second paper's system, as docs/reranking.md reads it."""

    candidates: Annotated[int, Meta(gt=0, le=1000)] = 100  # how many top rows it scores again
    reads_embedder: bool = False  # its visual memory is the embedder's feature map, if the model has an embedder
    crop: tuple[Tile, Tile] = (96, 48)  # height and width, if it reads pixels instead
    width: Positive = 64  # of its first convolutions
    size: Positive = 256  # of a reading, its own embedding of a picture
    rounds: Positive = 2
    decoder: Literal["discriminative", "generative"] = "discriminative"
    mutual: bool = False  # the discriminative decoder's candidates go through the rounds too
    embedding_share: Annotated[float, Meta(ge=0, lt=1)] = 0  # of the model's embedding, against the reading
    cosine_share: Share = 0  # of the embeddings' plain cosine in the final score. It plays no part in training


class NetworkSettings(Settings, frozen=True):
    """The defaults are the paper's network (section 3.1), with AlignPS's widths where it gives none."""

    family: Literal["resnet", "mobilenet", "rmnet", "yolox"] = "resnet"  # of the backbone. YOLOX brings its own head
    blocks: tuple[Positive, Positive, Positive, Positive] = (3, 4, 6, 3)  # of a ResNet: ResNet-50
    width: Positive = 64
    narrow: tuple[Count, Count, Count, Count] = (0, 0, 0, 0)  # C1-C4 after a 1x1 convolution; 0 leaves one as it is
    fusion: bool = True  # without it the laterals read C2-C4 alone, as in AlignPS
    spatial_attention: bool = True
    channel_attention: bool = True
    attention_ratio: Positive = 16  # r in Eq. 1
    deformable: bool = True
    laterals: tuple[Positive, Positive, Positive] = (256, 256, 256)
    pyramid_norm: bool = False  # batch norm and ReLU after each of the pyramid's convolutions
    p1_channels: Positive = 256
    p1_kernel: Literal[1, 3] = 3
    head_channels: Side = 256
    head_depth: Positive = 4
    head_norm: Literal["group", "batch"] = "group"
    shared_tower: bool = False
    # The source of the stored embedding: P1 at the detecting point; P1 of the person's crop; or the embedder.
    embedding: Literal["single-pass", "close-up", "embedder"] = "single-pass"
    close_up: tuple[Side, Side] = (128, 64)  # a crop's height and width
    stripes: Positive = 4
    embedding_size: Positive = 256  # of a crop; the single pass has p1_channels
    embedder_widths: tuple[Side, Wide, Wide, Wide] = (64, 256, 384, 512)  # of its stem and its stages
    branch_blocks: Count = 0  # of the re-identification branch; 0 leaves the branch out
    cascade: bool = False  # a quick embedder for every view, and the full one for a search's shortlist
    sampling_offsets: bool = True  # of a YOLOX's single pass: P1 moves the points at which a body is sampled
    mean: tuple[float, float, float] = (123.675, 116.28, 103.53)  # RGB, on a scale of 0-255
    std: tuple[Size, Size, Size] = (58.395, 57.12, 57.375)
    reranker: RerankerSettings | None = None

    @property
    def dimensions(self) -> int:
        """The length of the embeddings that a store holds."""
        return self.p1_channels if self.embedding == "single-pass" else self.embedding_size

    @property
    def samples_bodies(self) -> bool:
        """Whether the single pass uses the body sampler. Otherwise it is P1 at the detecting point."""
        return self.family == "yolox"

    @property
    def quick_crop(self) -> tuple[int, int]:
        return self.close_up[0] // 2, self.close_up[1] // 2

    @property
    def reranks_maps(self) -> bool:
        return bool(self.reranker and self.reranker.reads_embedder and self.embedding == "embedder")

    @property
    def reranker_crop(self) -> tuple[int, int]:
        return self.reranker.crop if self.reranker and not self.reranks_maps else self.close_up

    def __post_init__(self) -> None:
        if (self.cascade or self.samples_bodies) and self.embedding != "embedder":
            raise ValueError('a cascade, and the family "yolox", need embedding = "embedder"')
        if self.close_up[0] // STRIDE % self.stripes:
            raise ValueError(f"stripes must divide the {self.close_up[0] // STRIDE} rows of a crop's P1")
        if self.reranks_maps and min(self.close_up) < 64:
            raise ValueError("a re-ranker that reads the embedder's map needs a close_up of at least 64 each way")
        if self.branch_blocks and (
            (self.family, self.embedding) != ("resnet", "close-up") or self.branch_blocks > self.blocks[2]
        ):
            raise ValueError(f"a branch needs a ResNet with the close-up pass, and has at most {self.blocks[2]} blocks")
        if self.branch_blocks and self.close_up[0] // (2 * STRIDE) % self.stripes:
            raise ValueError(f"stripes must divide the {self.close_up[0] // (2 * STRIDE)} rows of the branch")


class InferenceSettings(Settings, frozen=True):
    """How pictures are scaled and points become boxes. The defaults are the paper's (section 4.3) and AlignPS's."""

    fit: tuple[Positive, Positive] = (1500, 900)  # a picture is scaled to fit this long and short side,
    scale_limits: tuple[Size, Size] = (0.01, 100)  # but by no less and no more than this
    # People taller than this, once scaled, are left to a smaller scale. 0: one scale finds everyone.
    tallest: Count = 0
    widest: Count = 0  # and so are people wider than this, who may be lying. 0: width plays no part
    scale_step: Annotated[float, Meta(ge=1.2)] = 2.5  # between one scale and the next
    min_confidence: Share = 0.39  # the geometric mean of class score and centre-ness
    sure_confidence: Share = 0.5  # a person in a query picture counts from here
    nms_iou: Share = 0.5
    voting_iou: Share = 1  # a box is averaged with those that overlap it by more than this
    softness: Weight = 0  # above 0, a box loses confidence by its overlap with better ones: sigma of Gaussian soft-NMS
    witnesses: Positive = 1  # the votes that a large box needs; its confidence is their mean
    # A box whose longer side has fewer pixels loses confidence in proportion, since posts and birds are that small.
    small_side: Count = 0
    part_penalty: Share = 0  # the share of its confidence that a box loses by lying inside a better, larger one
    margin: tuple[Share, Share] = (0, 0)  # of a box's width and height, added at each side, for hands and hair
    same_sighting: Share = 0.55  # the least similarity between a person and the sighting that they continue
    shortlist: Positive = 40  # in a cascade: the rows of a search that the full embedder sees
    rerank: bool = False  # whether a search re-ranks unless it is told otherwise
    usual_height: Positive = 160  # a single-pass network gets a cropped query at this height


class ModelInfo(Settings, frozen=True, kw_only=True, forbid_unknown_fields=False):  # format 1 has an extra key
    name: str
    network: NetworkSettings
    inference: InferenceSettings = InferenceSettings()
    trained_on: tuple[str, ...]  # the training sets' names
    footage: tuple[str, ...] = ()  # from `datasets.footage`
    steps: Count  # of training
    strangers: tuple[float, ...] = ()  # `false_matches.quantiles` in its training scenes
    detects: bool = True  # false where only the embedder has been trained
