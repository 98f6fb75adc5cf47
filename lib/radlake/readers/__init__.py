"""Readers of the files that centres deliver.

- **Images.** DICOM of CT, MR, PET, reconstructed SPECT, mammograms and radiographs, classic or enhanced
  multi-frame; NIfTI (`.nii`, `.nii.gz`, `.hdr`); NRRD (`.nrrd`, `.nhdr`); MetaImage (`.mha`, `.mhd`).
- **DICOM encodings.** Uncompressed, deflated, RLE, JPEG, JPEG-LS and JPEG 2000.
- **Regions.** RTSTRUCT; DICOM SEG; label maps in any image format; Slicer's `.seg.nrrd`.
- **Transforms.** Linear ITK transform files; DICOM spatial registration objects.
- **Archives.** Zip, stored or deflated. Members are read in memory and never unpacked under their own names.

A detached header needs its voxels beside it, in a file of the same name, outside any archive.
"""
