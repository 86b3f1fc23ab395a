"""Other programs that clean up and normalise. They are optional, since they need older libraries than ours."""

import contextlib
import io
import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
import polars as pl

NOT_INSTALLED = "not installed"


def is_installed(module):
    return find_spec(module) is not None


def peacoqc_keeps(values, names):
    """Return which events peacoqc-rs keeps, given the transformed channels that it should watch."""
    import peacoqc

    frame = pl.DataFrame(values.astype(np.float32), names, orient="row")
    ranges = dict(zip(names, zip(values.min(axis=0).tolist(), values.max(axis=0).tolist(), strict=True), strict=True))
    return np.array(peacoqc.run_qc(frame, names, ranges).good_cells)


def _corrected(arrays, batches, groups, correct):
    import anndata

    counts = list(map(len, arrays))
    obs = pd.DataFrame({"file_name": [f"{k}.fcs" for k in range(len(arrays))], "batch": batches, "reference": "other"})
    obs = obs.assign(**({"group": groups} if groups else {})).loc[np.repeat(range(len(arrays)), counts)]
    obs.index = np.arange(len(obs)).astype(str)
    var = pd.DataFrame(index=[f"M{k}" for k in range(arrays[0].shape[1])])
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        return np.split(np.asarray(correct(anndata.AnnData(np.vstack(arrays), obs, var))), np.cumsum(counts)[:-1])


def cytonorm(arrays, batches):
    """Normalise without controls, with ten FlowSOM clusters as CytoNorm's authors suggest."""
    import cytonormpy

    def correct(data):
        data.layers["compensated"], data.obs["batch"] = data.X, pd.factorize(data.obs["batch"])[0]
        normaliser = cytonormpy.CytoNorm()
        normaliser.add_clusterer(cytonormpy.FlowSOM(n_clusters=10))
        normaliser.run_anndata_setup(data, channels="all")
        normaliser.run_clustering(test_cluster_cv=False)
        normaliser.calculate_quantiles()
        normaliser.calculate_splines()
        normaliser.normalize_data()
        return data.layers["cyto_normalized"]

    return _corrected(arrays, batches, None, correct)


def cycombine(arrays, batches, groups=None):
    import cycombinepy
    from loguru import logger

    logger.disable("flowsom")

    def correct(data):
        cycombinepy.batch_correct(data, covar="group" if groups else None)
        return data.layers["cycombine_corrected"]

    return _corrected(arrays, batches, groups, correct)
