"""The memory layout of a large input does not affect its fit or its fingerprint."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from eigenhouse.configs.analysis import Options
from eigenhouse.tasks.models.job import FitJob
from eigenhouse.tasks.preprocessing import dataset, preparation
from eigenhouse.tasks.preprocessing.inputs import read_frame
from eigenhouse.tasks.preprocessing.preparation import prepare_dataset

OPTIONS = Options(components=2)


@pytest.fixture
def analysis_input():
    values = np.random.default_rng(0).normal(size=(500, 4)) @ np.tri(4)
    return read_frame(pd.DataFrame(dict(zip("abcd", values.T, strict=True))), OPTIONS)


def test_large_file_is_held_once_and_gives_the_same_fit(analysis_input, monkeypatch):
    monkeypatch.setattr(preparation, "MAX_DUPLICATED_CELLS", 0)
    frame_job, file_job = (
        FitJob("large", OPTIONS, prepare_dataset(source, OPTIONS))
        for source in (analysis_input, replace(analysis_input, row_positions=None))
    )
    assert np.shares_memory(frame_job.dataset.values, analysis_input.frame.to_numpy())
    assert file_job.dataset.row_major_values is file_job.dataset.numeric_values
    assert file_job.fingerprint == frame_job.fingerprint
    np.testing.assert_allclose(file_job.context.scores, frame_job.context.scores, rtol=0, atol=1e-12)


def test_digest_covers_the_ids_of_every_chunk(analysis_input, monkeypatch):
    monkeypatch.setattr(dataset, "DIGEST_CHUNK_ROWS", 64)
    prepared = prepare_dataset(analysis_input, OPTIONS)
    renamed = replace(prepared, index=pd.Index([*range(499), 999]))
    assert renamed.compute_digest() != prepared.compute_digest()
