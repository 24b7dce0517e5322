import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from ids_plugin.learn.metrics import measure


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1))
def test_metrics_equal_scikit_learns(pairs):
    truth, verdicts = zip(*pairs, strict=True)
    ratios = (metrics.accuracy_score, metrics.precision_score, metrics.recall_score, metrics.f1_score)
    with warnings.catch_warnings(action="ignore"):  # about ratios with nothing under the line
        tn, fp, fn, tp = metrics.confusion_matrix(truth, verdicts, labels=[False, True]).ravel()
        expected = [score(truth, verdicts) for score in (*ratios, metrics.matthews_corrcoef)]
    assert measure(truth, verdicts) == pytest.approx((tp, fp, tn, fn, *expected))


def test_no_rows_give_zeros():
    assert set(measure([], [])) == {0}
