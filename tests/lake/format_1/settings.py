"""Settings whose keys `keys.json` pins, as release 0.2.0 computed them."""

PARAMS = {
    "setting": {"resampledPixelSpacing": [1, 1, 2], "binWidth": 5, "force2D": True},
    "imageType": {"Original": {}, "LoG": {"sigma": [2, 3.0], "binCount": 8}, "Wavelet": {}, "Gradient": {}},
}
STUDY = {
    "name": "keys",
    "lake": "/lake",
    "sources": [{"path": "/scans", "centre": "a"}],
    "regions": {"tumour": [1, "GTV"]},
    "variables": {"vendor": {"from": "manufacturer", "map": {"GE*": "GE"}}},
    "preprocessing": {"register": True, "bias_correction": ["T1w"]},
    "normalizations": ["zscore", {"method": "nyul", "over": "region", "centres": ["a"]}],
    "extraction": {"params": PARAMS, "bin_counts": [16]},
    "harmonization": {"methods": ["combat"], "protect": ["age"]},
    "experiments": [
        {"name": "s", "kind": "survival", "time": "days", "event": "dead", "predictors": {"selection": {}}},
        {"name": "c", "kind": "classification", "target": "grade", "predictors": {"redundancy": {}}},
    ],
}


def hashed(study):
    """Name the parts of a study that stored keys hash."""
    names = ("regions", "variables", "preprocessing", "normalizations", "extraction", "harmonization")
    return {name: getattr(study, name) for name in (*names, "experiments")} | {
        "params": study.extraction.load_params(),
        "default params": study.extraction.model_copy(update={"params": None}).load_params(),
    }
