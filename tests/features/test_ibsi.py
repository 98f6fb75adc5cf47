"""The IBSI digital phantom's reference values (Zwanenburg et al. 2020, CC BY 4.0)."""

import csv

import pytest

from radlake.features.names import FEATURES
from radlake.features.single import extract_features

VOXELS = 74
# IBSI's tag for each feature, in the order of FEATURES; "-" marks one that IBSI does not define.
TAGS = {
    "shape": (
        "morph",
        """pca_elongation pca_flatness pca_least_axis pca_maj_axis - - - diam volume pca_min_axis sphericity
        area_mesh av vol_approx comp_1 comp_2 sph_dispr""",
    ),
    "firstorder": (
        "stat",
        "p10 p90 energy entropy iqr kurt max mad mean median min range rmad rms skew - uniformity var -",
    ),
    "glcm": (
        "cm",
        """auto_corr clust_prom clust_shade clust_tend contrast corr diff_avg diff_entr diff_var inv_diff
        inv_diff_mom inv_diff_mom_norm inv_diff_norm info_corr1 info_corr2 inv_var joint_avg energy joint_entr
        - joint_max sum_avg sum_entr joint_var""",
    ),
    "gldm": ("ngl", "dc_entr dcnu dcnu_norm dc_var glnu gl_var hgce hde hdhge hdlge lgce lde ldhge ldlge"),
    "glrlm": (
        "rlm",
        """glnu glnu_norm gl_var hgre lre lrhge lrlge lgre rl_entr rlnu rlnu_norm r_perc rl_var sre srhge
        srlge""",
    ),
    "glszm": (
        "szm",
        """glnu glnu_norm gl_var hgze lze lzhge lzlge lgze zsnu zsnu_norm sze szhge szlge zs_entr z_perc
        zs_var""",
    ),
    "ngtdm": ("ngt", "busyness coarseness complexity contrast strength"),
}


@pytest.mark.parametrize("merged", [False, True], ids=["averaged", "merged"])
@pytest.mark.parametrize("space", ["3D", "2_5D"])
def test_only_kurtosis_and_the_axis_lengths_deviate(data, space, merged):
    folder = data / "ibsi1-digital"
    with (folder / "ibsi_1_dig_phantom.csv").open() as stream:
        reference = {row["tag"]: row for row in csv.DictReader(stream, delimiter=";")}
    setting = {"binWidth": 1, "force2D": space != "3D", "weightingNorm": "no_weighting" if merged else None}
    params = {"setting": setting, "featureClass": {family: FEATURES[family] for family in TAGS}}
    found = extract_features(folder / "nifti/image/phantom.nii.gz", folder / "nifti/mask/mask.nii.gz", params)
    found["original_firstorder_Kurtosis"] -= 3
    for axis in ("Major", "Minor", "Least"):
        found[f"original_shape_{axis}AxisLength"] *= (VOXELS / (VOXELS - 1)) ** 0.5
    directional = f"_{space}_{'comb' if merged else 'avg'}"
    suffixes = {"morph": "", "stat": "", "cm": directional, "rlm": directional}
    compared, deviations = 0, {}
    for family, (prefix, tags) in TAGS.items():
        for name, tag in zip(FEATURES[family], tags.split(), strict=True):
            if tag != "-":
                group = "ih" if tag in ("entropy", "uniformity") else prefix
                row = reference[f"{group}_{tag}{suffixes.get(prefix, f'_{space}')}"]
                rounded = float(f"{found[f'original_{family}_{name}']:.3g}")
                compared += 1
                if abs(rounded - float(row["reference value"])) > float(row["tolerance"]) + 1e-12:
                    deviations[name] = rounded - float(row["reference value"])
    assert compared == 105
    assert deviations == {}
