"""Files to upright RGB frames, and the clocks that date them."""

from typing import TYPE_CHECKING

from abos.lazy import lazy_exports

if TYPE_CHECKING:
    from abos.media.clocks import (
        Period,
        Source,
        case_zone,
        in_zone,
        later,
        parse_zone,
        readings,
        seconds_between,
        time_origin,
    )
    from abos.media.decoding import MOST_REORDERED, Decoded, converted
    from abos.media.discovery import (
        PICTURES,
        FileListing,
        Unopened,
        begins_with,
        is_named_as_no_media,
        modified_in,
        signature,
        size_in,
        still_holds,
        walk_files,
    )
    from abos.media.display import DisplayTransform, is_grey, rotated, without_cast
    from abos.media.frames import (
        ASSUMED_RATE,
        NOT_CONVERTED,
        TRACK_OFFSET,
        Frame,
        FrameRef,
        NotMediaError,
        UnreadableError,
        sample_time,
    )
    from abos.media.hashing import HashingReader
    from abos.media.intervals import MAX_SEAM, Seconds, common_intervals, merge_intervals
    from abos.media.keyframes import Keyframe, KeyframeDecoder, KeyframeReader, SkimSampler
    from abos.media.motion import FULL_PASS_INTERVAL, NO_BOXES, FrameSelector, MotionGate, RateSampler
    from abos.media.motion_photo import MotionPhoto
    from abos.media.patterns import AmbiguousNameError, read_name, suggest_pattern
    from abos.media.probing import Picture, label_of, open_media, open_video, read_picture
    from abos.media.sources import SourcesRow, SourcesTable, camera_parts, path_parts, read_sources
    from abos.media.spans import SpanMismatchError, SpanReader, VideoSpan, split_into_spans
    from abos.media.stills import OWN_MARK, Still, decode_thumbnail, is_decodable, media_type, thumbnail, webp_thumbnail
    from abos.media.timestamps import NO_STAMPS
    from abos.media.video import OWN_COMMENT, Video
else:
    __getattr__ = lazy_exports(__name__)
