"""The names under which the source stores rows, checkpoints and cached responses."""

from enum import StrEnum

SOURCE_NAME = "spotify"
LIVE_DATASET = "spotify"


class CheckpointKind(StrEnum):
    """The values of `source_checks.kind`."""

    # Item: an entry of `spotify.artists`. Detail: the service's name, then its id of the artist if found.
    ARTIST = "artist"
    # Item: the id of an artist whose tracks were fetched without a failure.
    CATALOGUE = "catalogue"
    # Item: `<artist id>/<release id>`.
    RELEASE = "release"
    # Item: a track id.
    POPULARITY = "popularity"
    FEATURES = "features"
