"""Decides which delivered files make each person's scans, regions and clinical rows.

These are refused, each with its remedy. The reason appears in `deliveries`, and the other items carry on.

- **A corrupt or truncated file, or one that crashes its decoder.** Deliver it again. Native decoders run in a
  process of their own.
- **Missing slices, uneven spacing, a tilted gantry.** Deliver the slices, or set `resample_slices`.
- **Several volumes in a series, or slices that differ.** Set `select`, `phases`, `echo_ms` or `may_vary`.
- **Several candidate series or examinations.** Set `prefer`, `series`, `visit_from` or `visit_days`.
- **Two people under one PatientID.** Name the subjects with a path pattern or a manifest.
- **A region wholly on the background that the image's corners show: a constant, air or noise.** Deliver the
  mask that was drawn on this image.
- **PET that cannot be converted to SUV.** Export it with the attribute that the message names.
- **A Siemens mosaic, a colour image, an Analyze file, sheared axes.** Convert it to a grey-scale NIfTI with
  perpendicular axes.
- **A region outside its image, wholly or in part.** Deliver the right mask. No setting overrides this.
- **A mask with its image's array size, but 1 mm voxels at the origin where the image has another grid.** Save
  it with the image's header.
- **An empty or tiny region; a point, an open line or an unknown type of contour.** Correct the mask.
- **Outlines between slices, or skipping a third of them.** Deliver the series that they were drawn on, or
  interpolate them. Fewer skips are flagged.
- **No matching name, several, or several labels.** List names or numbers under `regions`.
- **Voxels that are not finite inside a region.** Correct the image. Elsewhere they are set to 0 and flagged.
- **A source's folder or manifest is missing.** Restore it. Nothing is deleted meanwhile.

Voxels over three times longer than they are wide, and identical images under two subjects, are accepted and
flagged.
"""
