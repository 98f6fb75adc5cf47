"""PyRadiomics' feature names. Each family's kernel returns its values in the order given here."""


def _names(words: str) -> tuple[str, ...]:
    return tuple(words.split())


FEATURES = {
    "shape": _names("""
        Elongation Flatness LeastAxisLength MajorAxisLength Maximum2DDiameterColumn Maximum2DDiameterRow
        Maximum2DDiameterSlice Maximum3DDiameter MeshVolume MinorAxisLength Sphericity SurfaceArea
        SurfaceVolumeRatio VoxelVolume Compactness1 Compactness2 SphericalDisproportion"""),
    "shape2D": _names("""
        Elongation MajorAxisLength MaximumDiameter MeshSurface MinorAxisLength Perimeter
        PerimeterSurfaceRatio PixelSurface Sphericity SphericalDisproportion"""),
    "firstorder": _names("""
        10Percentile 90Percentile Energy Entropy InterquartileRange Kurtosis Maximum MeanAbsoluteDeviation
        Mean Median Minimum Range RobustMeanAbsoluteDeviation RootMeanSquared Skewness TotalEnergy Uniformity
        Variance StandardDeviation"""),
    "glcm": _names("""
        Autocorrelation ClusterProminence ClusterShade ClusterTendency Contrast Correlation DifferenceAverage
        DifferenceEntropy DifferenceVariance Id Idm Idmn Idn Imc1 Imc2 InverseVariance JointAverage
        JointEnergy JointEntropy MCC MaximumProbability SumAverage SumEntropy SumSquares"""),
    "gldm": _names("""
        DependenceEntropy DependenceNonUniformity DependenceNonUniformityNormalized DependenceVariance
        GrayLevelNonUniformity GrayLevelVariance HighGrayLevelEmphasis LargeDependenceEmphasis
        LargeDependenceHighGrayLevelEmphasis LargeDependenceLowGrayLevelEmphasis LowGrayLevelEmphasis
        SmallDependenceEmphasis SmallDependenceHighGrayLevelEmphasis SmallDependenceLowGrayLevelEmphasis"""),
    "glrlm": _names("""
        GrayLevelNonUniformity GrayLevelNonUniformityNormalized GrayLevelVariance HighGrayLevelRunEmphasis
        LongRunEmphasis LongRunHighGrayLevelEmphasis LongRunLowGrayLevelEmphasis LowGrayLevelRunEmphasis
        RunEntropy RunLengthNonUniformity RunLengthNonUniformityNormalized RunPercentage RunVariance
        ShortRunEmphasis ShortRunHighGrayLevelEmphasis ShortRunLowGrayLevelEmphasis"""),
    "glszm": _names("""
        GrayLevelNonUniformity GrayLevelNonUniformityNormalized GrayLevelVariance HighGrayLevelZoneEmphasis
        LargeAreaEmphasis LargeAreaHighGrayLevelEmphasis LargeAreaLowGrayLevelEmphasis
        LowGrayLevelZoneEmphasis SizeZoneNonUniformity SizeZoneNonUniformityNormalized SmallAreaEmphasis
        SmallAreaHighGrayLevelEmphasis SmallAreaLowGrayLevelEmphasis ZoneEntropy ZonePercentage
        ZoneVariance"""),
    "ngtdm": _names("Busyness Coarseness Complexity Contrast Strength"),
}

SHAPE_FAMILIES = ("shape", "shape2D")

ON_REQUEST = frozenset({"Compactness1", "Compactness2", "SphericalDisproportion", "StandardDeviation"})
"""Computed only when listed by name, because they are functions of other features."""

REMOVED = {
    ("glcm", "Dissimilarity"): "it equals DifferenceAverage",
    ("glcm", "Homogeneity1"): "it equals Id",
    ("glcm", "Homogeneity2"): "it equals Idm",
    ("glcm", "SumVariance"): "it equals ClusterTendency",
    ("gldm", "GrayLevelNonUniformityNormalized"): "it equals the first-order Uniformity",
    ("gldm", "DependencePercentage"): "it is always 1",
}
"""Names that PyRadiomics knows but gives no value for."""
