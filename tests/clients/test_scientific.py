"""SciPy and scikit-learn, which read their switch at import, each in a process of its own."""

import re
import subprocess
import sys

import pytest

from tests.support import ROOT, run_python

#: Runs each task on both kinds of array. The inputs have 300 rows, and none of them may come back.
COMPARE = """
import numpy as np
import rocarray as xp

rng = np.random.default_rng(0)
label = rng.integers(0, 3, 300)
x = rng.normal(size=(300, 5)) * [5, 4, 3, 2, 1] + 4 * rng.normal(size=(3, 5))[label]
ours = xp.asarray(x), xp.asarray(label)
for name, task in tasks.items():
    with xp.profile() as profile:
        result = task(*ours)
    fetched = [each.bytes for each in profile.transfers if each.name == "device to host"]
    assert max(fetched, default=0) < 300, (name, fetched)
    assert isinstance(result, xp.ROCArray), name
    np.testing.assert_allclose(result.get(), task(x, label), rtol=1e-8, atol=1e-10, err_msg=name)
"""

SCIPY = """
from scipy import fft, integrate, signal, special, stats
from scipy.spatial.transform import Rotation

tasks = {
    "fft": lambda x, _: fft.irfft(fft.rfft(x, axis=0) * 2, axis=0),
    "fftconvolve": lambda x, _: signal.fftconvolve(x[:, 0], x[:20, 1], "same"),
    "logsumexp": lambda x, _: special.logsumexp(x, axis=1),
    "erf": lambda x, _: special.erf(x) + special.expit(x),
    "zscore": lambda x, _: stats.zscore(x),
    "quantile": lambda x, _: stats.quantile(x, 0.3),
    "trapezoid": lambda x, _: integrate.trapezoid(x),
    "rotation": lambda x, _: Rotation.from_rotvec(x[:, :3]).as_matrix(),
}
"""

SKLEARN = """
import sklearn
from sklearn import decomposition, discriminant_analysis, linear_model, metrics, mixture
from sklearn import pipeline, preprocessing

sklearn.set_config(array_api_dispatch=True)
scaled = preprocessing.StandardScaler(), decomposition.PCA(2, svd_solver="full")
classifier = discriminant_analysis.LinearDiscriminantAnalysis()
clusters = mixture.GaussianMixture(3, init_params="random_from_data", random_state=0)
tasks = {
    "pca": lambda x, _: pipeline.make_pipeline(*scaled).fit_transform(x),
    "ridge": lambda x, _: linear_model.Ridge(solver="svd").fit(x[:, 1:], x[:, 0]).predict(x[:, 1:]),
    "lda": lambda x, y: classifier.fit(x, y).predict_proba(x),
    "mixture": lambda x, _: clusters.fit(x).score_samples(x),
    "kernel": lambda x, _: metrics.pairwise.rbf_kernel(x, gamma=0.01),
}
"""

HOST_ONLY = """
import numpy as np
import rocarray as xp
from scipy import linalg, optimize, signal, spatial
from sklearn import cluster, ensemble, model_selection

x = np.random.default_rng(0).normal(size=(64, 3))
for task in (
    lambda x: linalg.inv(x[:3]),
    lambda x: signal.welch(x[:, 0], nperseg=16)[1],
    lambda x: spatial.distance.cdist(x, x),
    lambda x: optimize.nnls(x[:, 1:], x[:, 0])[0],
    lambda x: cluster.KMeans(2, random_state=0).fit(x).cluster_centers_,
    lambda x: ensemble.RandomForestClassifier(3, random_state=0).fit(x, x[:, 0] > 0).predict(x),
    lambda x: model_selection.train_test_split(x, random_state=0)[0],
):
    np.testing.assert_allclose(np.asarray(task(xp.asarray(x))), task(x), atol=1e-12)
"""


@pytest.mark.slow
@pytest.mark.parametrize("tasks", [SCIPY, SKLEARN], ids=["scipy", "sklearn"])
def test_with_dispatch_the_data_stays_on_the_device(tasks):
    result = run_python(tasks + COMPARE, SCIPY_ARRAY_API=1)
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_without_dispatch_they_fetch_the_data_themselves():
    result = run_python(HOST_ONLY, SCIPY_ARRAY_API=None)
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_a_sample_of_their_own_tests_passes():
    names = "scipy.fft.tests.test_helper,sklearn.decomposition"
    command = [sys.executable, "-m", "tests.clients", names, "-q", "-p", "no:cacheprovider"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout[-4000:]
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 30
