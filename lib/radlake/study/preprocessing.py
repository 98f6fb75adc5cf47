"""The `preprocessing` section of a study file, under its public name."""

from radlake.imaging.options import Preprocessing

__all__ = ["Preprocessing"]
