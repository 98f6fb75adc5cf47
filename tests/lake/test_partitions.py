import numpy as np
import pytest
from sklearn.utils import murmurhash3_32

from radlake.lake.partitions import partition_labels


@pytest.mark.parametrize(("n_shares", "n_partitions"), [(1, 1), (8, 8), (25, 3), (5000, 4000)])
def test_each_share_has_its_own_label_that_hashes_to_its_partition(n_shares, n_partitions):
    shares = np.arange(n_shares)
    labels = partition_labels(shares, n_partitions)
    assert len(set(labels)) == n_shares
    np.testing.assert_array_equal(murmurhash3_32(labels, seed=42) % n_partitions, shares % n_partitions)
