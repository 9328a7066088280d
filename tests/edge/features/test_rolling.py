import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge.features.rolling import (
    _GAINS,
    STATISTICS,
    FeatureStream,
    feature_count,
    sequence_features,
)


def draw(seed, missing_share):
    rng = np.random.RandomState(seed)
    values = rng.normal(size=(1, 30, 2, 3)).astype(np.float32)
    values[rng.rand(*values.shape) < missing_share] = np.nan
    return values, rng.choice([0.2, 0.2, 0.2, 0.9, 4.0], (1, 30)).cumsum(axis=1) * 1.001


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_statistics_are_the_textbook_ones(seed, missing_share):
    values, times_s = draw(seed, missing_share)
    features = sequence_features(values, times_s)
    for step in range(30):
        recent = [t for t in range(30) if 0 <= step - t < 8]
        recent = [t for t in recent if times_s[0, step] - times_s[0, t] <= 3.1]
        window = values[0, recent, 1, 2].astype(float)
        seen = window[~np.isnan(window)]
        expected = dict.fromkeys(STATISTICS, 0.0)
        expected["deviation"] = 0.03
        if len(seen):
            median, centred = np.median(seen), seen - seen.mean()
            deviation = np.hypot(seen.std(), 0.03)
            expected.update(
                valid=not np.isnan(window[-1]),
                share=len(seen) / 8,
                median=median,
                latest=np.nan_to_num(window[-1] - median),
                mean=seen.mean() - median,
                deviation=deviation,
                skewness=np.mean(centred**3) / deviation**3,
                kurtosis=np.mean(centred**4) / deviation**4,
            )
        wanted = [expected[name] * gain for name, gain in zip(STATISTICS, _GAINS)]
        np.testing.assert_allclose(features[0, step, 2, 1:-1:2], wanted, atol=1e-4)


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_the_stream_gives_the_features_of_training(seed, missing_share):
    values, times_s = draw(seed, missing_share)
    whole = sequence_features(values, times_s)[0]
    out = np.zeros((3, feature_count(2)), np.float32)
    stream = FeatureStream(out)
    for _ in range(2):
        stream.reset()
        gaps_s = np.append(0.2, np.diff(times_s[0]))
        for step in range(30):
            stream.open_step(times_s[0, step], gaps_s[step])[:] = values[0, step].ravel()
            stream.compute()
            np.testing.assert_allclose(out, whole[step], atol=1e-4)
